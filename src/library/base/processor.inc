/* The assembly that differs between x86-64 and aarch64. See also processor.h.
 *
 * CALL_THEN_JUMP is the body of a function of two arguments. It passes them to `decide`, which
 * returns two words. If the second is not 0, it jumps there with the same arguments and the same
 * return address. Otherwise it returns the first.
 *
 * RESULT_FIRST is the body of a function that returns through memory, and has up to seven words of
 * arguments. It jumps to where `target` points, to a function that takes the address for the result before those. */

#if defined(__x86_64__)

.macro CALL_THEN_JUMP decide
    endbr64
    push %rdi
    .cfi_adjust_cfa_offset 8
    push %rsi
    .cfi_adjust_cfa_offset 8
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call \decide
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    pop %rsi
    .cfi_adjust_cfa_offset -8
    pop %rdi
    .cfi_adjust_cfa_offset -8
    test %rdx, %rdx
    jz 1f
    jmp *%rdx
1:  ret
.endm

.macro RESULT_FIRST target
    endbr64
    jmp *\target(%rip)
.endm

#elif defined(__aarch64__)

.macro CALL_THEN_JUMP decide
    hint #34 /* bti c */
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    stp x0, x1, [sp, #16]
    bl \decide
    mov x16, x1 /* a function's landing pad accepts a jump only through x16 or x17 */
    cbz x16, 1f
    ldp x0, x1, [sp, #16]
1:  ldp x29, x30, [sp], #32
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    cbz x16, 2f
    br x16
2:  ret
.endm

.macro RESULT_FIRST target
    hint #34 /* bti c */
    mov x7, x6
    mov x6, x5
    mov x5, x4
    mov x4, x3
    mov x3, x2
    mov x2, x1
    mov x1, x0
    mov x0, x8
    adrp x16, \target
    ldr x16, [x16, :lo12:\target]
    br x16
.endm

#endif
