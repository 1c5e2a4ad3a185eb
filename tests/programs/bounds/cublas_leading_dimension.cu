// cuBLAS is told that the rows of its output are twice as long as they are.
// expect: kind=out-of-bounds access=write kernel=. size=65536 offset=65536..131071 error=700
// expect: error_at=any on=gpu optional=cuBLAS
#include "program.h"

#include <cublas_v2.h>

static void run(bool bug)
{
    const int n = 128;
    const float one = 1, zero = 0;
    float *a, *c;
    cublasHandle_t blas;
    CHECK(cublasCreate(&blas));
    CHECK(cudaMalloc(&a, n * n * sizeof(float)));
    CHECK(cudaMalloc(&c, n * n * sizeof(float))); // @alloc
    CHECK(cudaMemset(a, 0, n * n * sizeof(float)));
    int ldc = bug ? 2 * n : n;
    cublasOperation_t plain = CUBLAS_OP_N;
    int status = cublasSgemm(blas, plain, plain, n, n, n, &one, a, n, a, n, &zero, c, ldc); // @call
    EXPECT(fetch(c + n * n - 1) == 0 && status == CUBLAS_STATUS_SUCCESS);
}
