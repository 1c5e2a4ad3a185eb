/* Host stacks: symbols from this program's own file, what is left out, and the order of the rest.
 */
#include "diagnose_scene.h"

#include <link.h>

enum { STACK = 5, MADE_UP_BASE = 0x10000 };

static uint64_t next_base;

static int add_this_program(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct record_module module = {info->dlpi_addr, info->dlpi_addr + GIB, info->dlpi_addr};
    scene_item(&scene.extra, RECORD_MODULE, &module, sizeof module, TEXTS("/proc/self/exe"));
    return 1;
}

static void start(enum incident_type type)
{
    scene_start(type, FIRST_END, 4096);
    scene.incident.stack = scene_buffer(FIRST_END, 1024)->stack = STACK;
    next_base = MADE_UP_BASE;
    dl_iterate_phdr(add_this_program, NULL);
    scene_item(&scene.extra, RECORD_STACK, &(struct record_stack){STACK}, sizeof(uint32_t), NULL,
               0);
}

static void add_native(uint64_t return_address)
{
    scene_item(&scene.extra, RECORD_NATIVE_FRAME, &return_address, sizeof return_address, NULL, 0);
}

/* A frame in a library that is not on this machine. */
static void add_library(const char *path)
{
    struct record_module module = {next_base, next_base + MADE_UP_BASE, next_base};
    scene_item(&scene.extra, RECORD_MODULE, &module, sizeof module, path, strlen(path) + 1);
    add_native(next_base + 0x101);
    next_base += MADE_UP_BASE;
}

static void add_python(const char *file, uint32_t line, bool borrowed)
{
    char tail[256];
    int size = snprintf(tail, sizeof tail, "step%c%s", 0, file) + 1;
    struct record_python_frame frame = {line, borrowed};
    scene_item(&scene.extra, RECORD_PYTHON_FRAME, &frame, sizeof frame, tail, size);
}

__attribute__((noinline)) static void add_caller(void)
{
    add_native((uintptr_t)__builtin_return_address(0));
}

__attribute__((always_inline)) static inline int inlined_helper(void)
{
    return add_caller(), __LINE__;
}

/* Stand-ins for the static CUDA runtime and for what nvcc writes for a kernel `blur`. */
__attribute__((noinline)) static void __cudart123(void)
{
    add_caller();
    add_caller(); /* unlike blur, or the compiler merges the two */
}

__attribute__((always_inline)) static inline void __device_stub__Z4blurPf(void)
{
    add_caller();
}

__attribute__((noinline)) static void blur(void)
{
    __device_stub__Z4blurPf();
}

TEST(inlined_calls_have_their_own_lines)
{
    start(INCIDENT_COPY);
    int inner = inlined_helper(), outer = __LINE__;
    scene_diagnose();
    EXPECT("stack.0.function", "inlined_helper");
    EXPECT("stack.0.inlined", "true");
    EXPECT_PART("stack.0.file", "/tests/unit/diagnose_stacks.c");
    EXPECT("stack.0.line", NUMBER(inner));
    EXPECT("stack.0.framework", "false");
    EXPECT("stack.1.function", __func__);
    EXPECT("stack.1.line", NUMBER(outer));
    EXPECT("allocation.stack.1.line", NUMBER(outer));
}

TEST(plumbing_is_left_out)
{
    start(INCIDENT_COPY);
    add_library("/opt/lib/libgpuguard.so");
    add_library("/usr/lib/libcuda.so.580");
    __cudart123();
    blur();
    add_caller();
    add_library("/nowhere/libc.so.6");
    add_library("/nowhere/stripped");
    scene_diagnose();
    EXPECT("stack.0.function", __func__);
    EXPECT("stack.1", "absent");
}

TEST(a_function_that_only_shares_a_kernels_name_stays)
{
    start(INCIDENT_COPY);
    add_caller();
    blur();
    scene_diagnose();
    EXPECT("stack.2.function", "blur");
}

TEST(a_missing_binary_leaves_its_name_and_offset)
{
    start(INCIDENT_COPY);
    add_library("/nowhere/caf\xe9 \"x\".so");
    scene_diagnose();
    EXPECT("stack.0.module", "/nowhere/caf\xef\xbf\xbd \"x\".so");
    EXPECT("stack.0.offset", "0x100");
    EXPECT("stack.0.function", "null");
}

TEST(the_users_python_line_comes_first)
{
    start(INCIDENT_COPY);
    add_library("/env/lib/python3.12/site-packages/torch/lib/libtorch_cuda.so");
    add_library("/env/bin/python3.12");
    add_python("/env/lib/python3.12/site-packages/torch/_tensor.py", 600, true);
    add_python("/home/a/train.py", 88, true);
    add_python("/env/lib/python3.12/runpy.py", 5, true);
    scene_diagnose();
    EXPECT("stack.0.line", "88");
    EXPECT("stack.0.language", "python");
    EXPECT("stack.0.framework", "false");
    EXPECT("stack.0.borrowed", "true");
    EXPECT("stack.1.framework", "true");
    EXPECT_PART("stack.2.module", "libtorch_cuda");
    EXPECT("stack.2.framework", "true");
    EXPECT("stack.3.line", "600");
    EXPECT("stack.4", "absent");
}

static enum diagnose_event_type leak(const char *library, const char *python_file)
{
    start(INCIDENT_LEAK);
    scene.incident.count = 4;
    add_library("/usr/lib/libcudart.so.13");
    add_library(library);
    add_library("/env/site-packages/torch/lib/libtorch_cpu.so");
    if (python_file)
        add_python(python_file, 1, false);
    return scene_diagnose();
}

TEST(only_the_programs_own_leaks_count)
{
    assert_int_equal(leak("/home/a/extension.so", NULL), DIAGNOSE_FINDING);
    EXPECT("kind", "leak");
    EXPECT("summary", "4,096 bytes in 4 buffers, never freed");
    EXPECT("buffers", "4");
    EXPECT("count", "1");
    assert_int_equal(leak("/usr/lib/libffi.so.8", "/home/a/train.py"), DIAGNOSE_FINDING);

    assert_int_equal(leak("/usr/local/cuda/lib64/libcublasLt.so.13", NULL), DIAGNOSE_QUIET);
    assert_int_equal(leak("/env/site-packages/cupy_backends/runtime.so", NULL), DIAGNOSE_QUIET);
    assert_int_equal(leak("/usr/lib/libffi.so.8", "/env/site-packages/numba/driver.py"),
                     DIAGNOSE_QUIET);
}

/* A kernel with no line info, launched by `module` or, if that is NULL, by this program. */
static void launch_from(const char *module, bool in_graph)
{
    start(INCIDENT_ACCESS);
    add_library("/env/site-packages/nvidia/cu13/lib/libcudart.so.13");
    if (module)
        add_library(module);
    add_caller();
    add_python("/home/a/train.py", 1, false);
    scene.file = DUMPS "bare.cubin";
    struct record_launch *launch = &scene_launch("inlined", FIRST_END, 0, 0)->raw;
    launch->node = in_graph;
    *(in_graph ? &launch->capture_stack : &launch->stack) = STACK;
    struct record_site site = {.offset = 0x100};
    scene_item(&scene.extra, RECORD_SITE, &site, sizeof site, TEXTS("inlined"));
    scene_diagnose();
}

TEST(only_your_own_kernel_is_yours_to_recompile)
{
    static const char *const installed[] = {
        "/env/site-packages/torch/lib/libtorch_cuda.so", "/env/site-packages/vllm/_C.abi3.so",
        "/opt/cuda/libcublasLt.so.13", "/usr/lib/x86_64-linux-gnu/libfaiss.so"};
    for (size_t i = 0; i < 2 * COUNT_OF(installed); i++) {
        launch_from(installed[i / 2], i % 2);
        EXPECT_PART("notes", "an installed library's");
        EXPECT_NO_PART("notes", "-lineinfo");
    }
    launch_from(NULL, false);
    EXPECT_PART("notes", "Compile it with -lineinfo");
    launch_from("/home/a/.cache/torch_extensions/scale/scale.so", true);
    EXPECT_PART("notes", "Compile it with -lineinfo");
    launch_from("/env/site-packages/cupy_backends/cuda/api/driver.so", false);
    EXPECT_PART("notes", "If you wrote it");
    launch_from("/usr/lib/libffi.so.8", false);
    EXPECT_PART("notes", "If you wrote it");
}

static void expect_line(const char *text, int number, const char *expected)
{
    json_t *line = text_json_source_line(scene_save(1, text, strlen(text)), number);
    if (expected)
        assert_string_equal(json_string_value(line), expected);
    else
        assert_true(json_is_null(line));
    json_decref(line);
}

TEST(source_lines_are_quoted_as_text)
{
    expect_line("\xef\xbb\xbf"
                "one\r\n  two \r\n",
                1, "one");
    expect_line("one\r\n  two \r\n", 2, "  two");
    expect_line("one\n\xff", 2, "\xef\xbf\xbd");
    expect_line("one\n", 2, NULL);

    char longer[300], cut[300];
    snprintf(longer, sizeof longer, "%239s\xc3\xa9", "x");
    snprintf(cut, sizeof cut, "%239s", "x");
    expect_line(longer, 1, cut);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inlined_calls_have_their_own_lines),
        cmocka_unit_test(plumbing_is_left_out),
        cmocka_unit_test(a_function_that_only_shares_a_kernels_name_stays),
        cmocka_unit_test(a_missing_binary_leaves_its_name_and_offset),
        cmocka_unit_test(the_users_python_line_comes_first),
        cmocka_unit_test(only_the_programs_own_leaks_count),
        cmocka_unit_test(only_your_own_kernel_is_yours_to_recompile),
        cmocka_unit_test(source_lines_are_quoted_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
