/* What the programs for checked copies share. Most go on after their bug, and then expect what a
 * skipped access leaves: a load gave 0, and a store changed nothing. */
#pragma once

#include "program.h"

#include <vector>

using numbers = std::vector<unsigned>;

/* None of them is 0, so a skipped load shows. */
inline numbers count_from(unsigned first, size_t count)
{
    numbers values(count);
    for (unsigned &value : values)
        value = first++;
    return values;
}

template <typename T> T *upload(const std::vector<T> &values)
{
    T *buffer;
    CHECK(cudaMalloc(&buffer, values.size() * sizeof(T)));
    CHECK(cudaMemcpy(buffer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize());
    return buffer;
}

template <typename T> bool holds(const T *buffer, const std::vector<T> &expected)
{
    std::vector<T> values(expected.size());
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(values.data(), buffer, values.size() * sizeof(T), cudaMemcpyDeviceToHost));
    return values == expected;
}

inline int device_attribute(cudaDeviceAttr attribute)
{
    int value;
    CHECK(cudaDeviceGetAttribute(&value, attribute, 0));
    return value;
}

inline void require(bool suited, const char *what)
{
    if (!suited) {
        printf("needs %s\n", what);
        exit(77);
    }
}
