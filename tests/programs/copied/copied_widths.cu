// A block moves a whole buffer, one element a thread, and is off by one element. In the variants
// "partly" the buffer is one byte short instead.
// expect: kind=out-of-bounds kernel=. size=1008 offset=1008 block=0,0,0 on=gpu modes=sync,fast
// variant read_1_beyond: access=read thread=1007,0,0
// variant read_1_before: access=read thread=0,0,0 offset=-1
// variant write_1_beyond: access=write thread=1007,0,0
// variant write_1_before: access=write thread=0,0,0 offset=-1
// variant read_2_beyond: access=read thread=503,0,0
// variant write_2_before: access=write thread=0,0,0 offset=-2
// variant read_4_before: access=read thread=0,0,0 offset=-4
// variant write_4_beyond: access=write thread=251,0,0
// variant read_8_beyond: access=read thread=125,0,0
// variant write_8_before: access=write thread=0,0,0 offset=-8
// variant read_16_before: access=read thread=0,0,0 offset=-16
// variant write_16_beyond: access=write thread=62,0,0
// variant read_16_partly: access=read thread=62,0,0 size=1007 offset=992..1007
// variant write_4_partly: access=write thread=251,0,0 size=1007 offset=1004..1007
#include "copied.h"

using bytes = std::vector<uint8_t>;
constexpr int SIZE = 1008;

template <typename T> __global__ void move(T *to, const T *from, int to_shift, int from_shift)
{
    to[thread_index() + to_shift] = from[thread_index() + from_shift]; // @site
}

static void run(bool bug)
{
    char access[8], side[8];
    int width;
    EXPECT(sscanf(program_variant, "%7[a-z]_%d_%7s", access, &width, side) == 3);
    bool reads = strcmp(access, "read") == 0, partly = bug && strcmp(side, "partly") == 0;
    int shift = bug * ((strcmp(side, "beyond") == 0) - (strcmp(side, "before") == 0));
    int to_shift = reads ? 0 : shift, from_shift = reads ? shift : 0;

    bytes source(SIZE - (partly && reads)), target(SIZE - (partly && !reads), 255);
    for (size_t i = 0; i < source.size(); i++)
        source[i] = 1 + i % 251;
    uint8_t *from = upload(source), *to = upload(target); // @alloc
    void *kernel = width == 1   ? KERNEL(move<uint8_t>)
                   : width == 2 ? KERNEL(move<uint16_t>)
                   : width == 4 ? KERNEL(move<uint32_t>)
                   : width == 8 ? KERNEL(move<uint64_t>)
                                : KERNEL(move<uint4>);
    void *arguments[] = {&to, &from, &to_shift, &from_shift};
    CHECK(cudaLaunchKernel(kernel, 1, SIZE / width, arguments, 0, 0)); // @launch

    /* An access that is partly inside goes ahead, so only the missing byte is unknown. */
    target.resize(SIZE - partly);
    for (int i = 0; i < SIZE - partly; i++) {
        int moved = i - to_shift * width, origin = moved + from_shift * width;
        if (moved >= 0 && moved < SIZE)
            target[i] = origin >= 0 && origin < SIZE ? source[origin] : 0;
    }
    EXPECT(holds(to, target));
}
