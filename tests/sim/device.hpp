// Lets the host compiler build CUDA source for the simulated driver. Include cuda_runtime.h first.
#pragma once

#include "kernel.h"

#include <dlfcn.h>
#include <unistd.h>

extern "C" {
void sim_set_thread(const sim_thread *thread);
const sim_thread *sim_get_thread(void);
void sim_trap(int error);
void sim_await_kernel_ahead(void);
void sim_fail_assertion(const char *condition, const char *file, int line, const char *function);
sim_kernel *sim_register(sim_kernel *kernel);
}

#define SIM_TRIPLE(field)                                                                          \
    (uint3{sim_get_thread()->field[0], sim_get_thread()->field[1], sim_get_thread()->field[2]})
#define threadIdx SIM_TRIPLE(index)
#define blockIdx SIM_TRIPLE(block)
#define blockDim SIM_TRIPLE(block_size)
#define gridDim SIM_TRIPLE(grid_size)

// A kernel is exported, so that its mangled name can be looked up. It is the name that nvcc gives.
#undef __global__
#define __global__ __attribute__((visibility("default"), noinline))
#undef assert
#define assert(condition)                                                                          \
    ((condition) ? (void)0 : sim_fail_assertion(#condition, __FILE__, __LINE__, __func__))

#define KERNEL(kernel) (sim_image<kernel>::get())
#define START(kernel, grid, block, stream, ...)                                                    \
    sim_image<kernel>::launch(grid, block, stream, __VA_ARGS__)

#define cudaGridDependencySynchronize sim_await_kernel_ahead
#define cudaTriggerProgrammaticLaunchCompletion() ((void)0)

inline void device_pause(int milliseconds)
{
    usleep(milliseconds * 1000);
}

template <auto function> struct sim_image;

template <typename... Arguments, void (*function)(Arguments...)> struct sim_image<function> {
    // Steps to the next argument, which lies at its natural alignment.
    template <typename T> static size_t place(size_t &end)
    {
        end = (end + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
        return end - sizeof(T);
    }

    // Braces, unlike a call, evaluate their elements from left to right.
    struct call {
        call(Arguments... values)
        {
            function(values...);
        }
    };

    static void run(const sim_thread *thread, const unsigned char *bytes)
    {
        size_t end = 0;
        sim_set_thread(thread);
        call{*(const Arguments *)(bytes + place<Arguments>(end))...};
        sim_set_thread(nullptr);
    }

    static sim_kernel describe()
    {
        Dl_info symbol;
        size_t end = 0;
        dladdr((void *)function, &symbol);
        return {SIM_KERNEL_MAGIC,
                symbol.dli_sname,
                run,
                sizeof...(Arguments),
                {{place<Arguments>(end), sizeof(Arguments)}...},
                0,
                false,
                nullptr,
                nullptr};
    }

    // Also runs before main, as the real runtime learns of every kernel in the program.
    __attribute__((constructor)) static void *get()
    {
        static sim_kernel kernel = describe();
        static sim_kernel *registered = sim_register(&kernel);
        return registered;
    }

    static void launch(dim3 grid, dim3 block, cudaStream_t stream, Arguments... values)
    {
        void *each[] = {&values...};
        cudaLaunchKernel(get(), grid, block, each, 0, stream);
    }
};
