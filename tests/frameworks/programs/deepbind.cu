// A library with its own CUDA runtime, whose kernel can read one element past a buffer.

__global__ void shift(const float *in, float *out, int distance)
{
    out[threadIdx.x] = in[threadIdx.x + distance];
}

extern "C" int deepbind_library(int bug)
{
    float *in, *out;
    cudaMalloc(&in, 4096); // made
    cudaMalloc(&out, 4096);
    cudaMemset(in, 0, 4096);
    shift<<<1, 1024>>>(in, out, bug); // launched
    cudaError_t status = cudaDeviceSynchronize();
    cudaFree(in);
    cudaFree(out);
    return status;
}
