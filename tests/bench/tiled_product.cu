// Prints the milliseconds of each launch of a tiled matrix product: tiled_product SIDE LAUNCHES
#include <chrono>
#include <cstdio>
#include <cstdlib>

enum { TILE = 16 };

__global__ void multiply(float *product, const float *left, const float *right, int side)
{
    __shared__ float rows[TILE][TILE], columns[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < side; start += TILE) {
        rows[y][x] = left[row * side + start + x];
        columns[y][x] = right[(start + y) * side + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++)
            sum += rows[y][k] * columns[k][x];
        __syncthreads();
    }
    product[row * side + column] = sum;
}

int main(int, char **arguments)
{
    int side = atoi(arguments[1]), count = side * side;
    float *matrices;
    cudaMalloc(&matrices, 3 * count * sizeof(float));
    cudaMemset(matrices, 0, 3 * count * sizeof(float));
    for (int launches = atoi(arguments[2]); launches > 0; launches--) {
        auto start = std::chrono::steady_clock::now();
        multiply<<<dim3(side / TILE, side / TILE), dim3(TILE, TILE)>>>(matrices, matrices + count,
                                                                       matrices + 2 * count, side);
        if (cudaDeviceSynchronize() != cudaSuccess)
            return 1;
        std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
        printf("launch %f\n", taken.count());
    }
}
