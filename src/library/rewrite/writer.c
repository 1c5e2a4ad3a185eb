/* What the parts that write a copy's checks share. */
#include "rewrite/writer.h"

bits without_reuse(bits instruction)
{
    return with_field(instruction, REUSE_AT, 4, 0);
}

void divert(struct assembly *out, uint32_t index, unsigned schedule)
{
    out->code[index] = scheduled(branch(), schedule);
    aim(out, index, out->count);
    if (index)
        out->code[index - 1] = without_reuse(out->code[index - 1]);
    out->place = index;
}

void emit_jump(struct assembly *out, uint32_t to)
{
    aim(out, emit(out, branch(), STALL_BRANCH), to);
}

void emit_original(struct writer *writer, uint32_t index, bits instruction)
{
    writer->out->place = index;
    emit_as_is(writer->out, without_reuse(instruction));
    writer->out->place = index + 1;
}

void need_judge(struct writer *writer, enum judge_kind kind)
{
    if (writer->judges[kind])
        return;
    writer->judges[kind] = writer->out->count;
    writer->out->place = 0;
    judge_emit(writer->out, &(struct judge){kind, writer->request, writer->header, writer->watch,
                                            writer->map, writer->scratch,
                                            writer->copy->lowest_first, writer->copy->highest_end});
}
