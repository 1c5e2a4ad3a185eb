/* Short names, for kernels of the shapes that PyTorch, CUB, cuBLAS and users give them. */
#include "report/names.h"
#include "report/words.h"
#include "report_testing.h"

enum { HEADLINE = 60 }; /* what is left after "gpuguard: out-of-bounds write in kernel " */

static void expect(const char *name, int width, const char *expected)
{
    char *text = names_shorten(name, width);
    assert_string_equal(text, expected);
    free(text);
}

static void a_name_that_fits_stays(void **state)
{
    (void)state;
    static const char *const names[] = {"", "blur(float const*, float*, int)", "<module>",
                                        "(anonymous namespace)::f<1>(int)", "a<b ::(c"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        expect(names[i], -5, names[i]);
}

static void parameters_go_first_and_then_namespaces(void **state)
{
    (void)state;
    const char *name = "app::filters::(anonymous namespace)::scale<app::pixels::Rgb, 4>(float*)";
    expect(name, 71, name);
    expect(name, 70, "app::filters::(anonymous namespace)::scale<app::pixels::Rgb, 4>");
    expect(name, 60, "app::filters::scale<Rgb, 4>");
    expect("at::native::(anonymous namespace)::nll_loss_forward_reduce_cuda_kernel_2d<float, "
           "float, long>(float*, float*)",
           HEADLINE, "nll_loss_forward_reduce_cuda_kernel_2d<float, float, long>");
}

static void pytorch_kernels_keep_their_operator(void **state)
{
    (void)state;
    expect("at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<"
           "c10::BFloat16>, std::array<char*, 3ul> >(int)",
           HEADLINE, "vectorized_elementwise_kernel<CUDAFunctor_add<BFloat16>>");
    expect("at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl_nocast<"
           "at::native::BinaryFunctor<float, float, float, at::native::binary_internal::"
           "MulFunctor<float> > >(at::TensorIteratorBase&)::{lambda(int)#1}>(int)",
           HEADLINE, "at::native::elementwise_kernel<128, 2, MulFunctor<float>>");
    expect("at::native::unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda("
           "at::TensorIteratorBase&)::{lambda()#3}::operator()() const::{lambda(float)#1}, "
           "std::array<char*, 2ul>, 4, TrivialOffsetCalculator<1, unsigned int> >(int)",
           HEADLINE, "unrolled_elementwise_kernel<direct_copy_kernel_cuda>");
    expect("at::native::index_elementwise_kernel<128, 4, at::native::gpu_index_kernel<"
           "at::native::index_kernel_impl<at::native::OpaqueType<4> >(c10::ArrayRef<long>)::"
           "{lambda(char*, char const*, long)#1}>(bool)::{lambda(int)#1}>(long)",
           HEADLINE, "index_elementwise_kernel<index_kernel_impl::lambda#1>");
    expect("at::native::_scatter_gather_elementwise_kernel<128, 8, at::native::"
           "_cuda_scatter_gather_internal_kernel<true, c10::Half, long>::operator()<"
           "at::native::ReduceAdd>(at::TensorIterator&, long)::{lambda(int)#1}>(int)",
           HEADLINE, "_scatter_gather_elementwise_kernel<128, 8, ReduceAdd>");
    expect("at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::"
           "func_wrapper_t<float, at::native::sum_functor<float, float, float>::operator()("
           "at::TensorIterator&)::{lambda(float, float)#1}>, unsigned int, float, 4> >(int)",
           HEADLINE, "reduce_kernel<sum_functor<float, float, float>::lambda#1>");
}

#define CUB "cub::CUB_300001_SM_900::detail::"
#define FOR_EACH(functor)                                                                          \
    CUB "for_each::static_kernel<" CUB "for_each::policy_hub_t::policy_500_t, long, " CUB          \
        "for_each::op_wrapper_t<long, " functor ", thrust::THRUST_300001_SM_900_NS::"              \
        "device_ptr<int> > >(long)"

static void cub_kernels_keep_the_users_functor(void **state)
{
    (void)state;
    expect(FOR_EACH("app::update_state<app::Row>"), HEADLINE,
           "cub::for_each::static_kernel<..., long, update_state<Row>>");
    expect(FOR_EACH("app::go(int&)::{lambda(int&)#2}"), HEADLINE,
           "cub::for_each::static_kernel<..., long, go::lambda#2>");
    expect(CUB "radix_sort::DeviceRadixSortHistogramKernel<" CUB "radix::policy_hub<int, "
               "unsigned long long>::Policy1000, (cub::CUB_300001_SM_900::SortOrder)1, int>(int*)",
           HEADLINE, "cub::radix_sort::DeviceRadixSortHistogramKernel<..., 1, int>");
}

static void with_no_functor_the_literals_and_short_types_stay(void **state)
{
    (void)state;
    expect("pytorch_flash::flash_fwd_splitkv_combine_kernel<Flash_fwd_kernel_traits<64, 64, 256, "
           "4, false, false, cutlass::bfloat16_t, Flash_kernel_traits<64, 64, 256, 4, "
           "cutlass::bfloat16_t> >, 8, 2, true>(pytorch_flash::Flash_fwd_params)",
           HEADLINE, "flash_fwd_splitkv_combine_kernel<..., 8, 2, true>");
    expect("at::native::indexSelectLargeIndex<c10::BFloat16, long, unsigned int, 2, 2, -2, true>()",
           HEADLINE, "indexSelectLargeIndex<BFloat16, long, unsigned int, 2, ...>");
}

static void operators_and_comparisons_are_not_brackets(void **state)
{
    (void)state;
    expect("app::geometry::(anonymous namespace)::operator< <app::Point<double, 3> >(int)", 40,
           "operator< <Point<double, 3>>");
    expect("app::geometry::shapes::Polygon::operator>>(app::geometry::Stream&) const", 45,
           "app::geometry::shapes::Polygon::operator>>");
    expect("app::geometry::shapes::Handle::operator->(app::geometry::Stream&) const", 45,
           "app::geometry::shapes::Handle::operator->");
    expect("app::pipeline::(anonymous namespace)::Normalize::operator()(int) const [clone .isra.0]",
           40, "app::pipeline::Normalize::operator()");
    expect("app::cooperator<int, ((1)>(2))>(app::geometry::Stream&, app::geometry::Stream&)", 40,
           "app::cooperator<int, ((1)>(2))>");
    expect("app::Trainer<app::Model<float> >::step(int)::{lambda(int)#2}::operator()(int) const",
           40, "Trainer<Model<float>>::step::lambda#2");
    expect("cudapy::__main__::add[abi:v1][abi:cw51cXTLSUwv1sCUt9Uw1VEw0NRRQPKzLTg4](float*)", 40,
           "cudapy::__main__::add");
}

static void other_text_loses_its_middle(void **state)
{
    (void)state;
    expect("triton_per_fused__to_copy_add_cat_index_select_mul_pow_rsqrt_split_sum_13", HEADLINE,
           "triton_per_fused__to_copy_add_cat_ind...w_rsqrt_split_sum_13");
    expect("a::kernel<whose name was cut short, in the middle of its", 40,
           "a::kernel<whose name was...middle of its");
    expect("my kernel (the second variant, with the tiles transposed)", 40,
           "my kernel (the second va...s transposed)");
    expect("xéééééééééééééééééééééééééééééé", 40, "xééééééééééé...éééééé");
}

static void deep_nesting_is_cut_off(void **state)
{
    (void)state;
    enum { DEPTH = 100000 };
    char *name = words_need(calloc(DEPTH, sizeof "std::f<>")), *next = name;
    for (int i = 0; i < DEPTH; i++)
        next = stpcpy(next, "std::f<");
    memset(next, '>', DEPTH);
    expect(name, 40, "std::f<f>");
    free(name);
}

static void any_text_fits_and_stays_utf8(void **state)
{
    (void)state;
    static const char *const pieces[] = {"<",
                                         ">",
                                         "(",
                                         ")",
                                         "[",
                                         "]",
                                         "{",
                                         "}",
                                         "::",
                                         "::",
                                         ",",
                                         " ",
                                         "#",
                                         "é",
                                         "1",
                                         "std::",
                                         "operator",
                                         "operator()",
                                         "{lambda",
                                         "{lambda()#1}",
                                         "[abi:x]",
                                         "<int>",
                                         "<>",
                                         "()",
                                         "<a, b<c>>",
                                         "Functor",
                                         "some_long_identifier",
                                         "(anonymous namespace)"};
    unsigned seed = 1;
    for (int round = 0; round < 100000; round++) {
        char name[512], *next = name;
        *next = '\0';
        for (int count = rand_r(&seed) % 20; count; count--)
            next = stpcpy(next, pieces[rand_r(&seed) % (sizeof pieces / sizeof *pieces)]);
        char *text = names_shorten(name, NAMES_LEAST_WIDTH);
        json_t *valid = json_string(text);
        if (!valid || strlen(text) > NAMES_LEAST_WIDTH || (*name && !*text))
            fail_msg("\"%s\" became \"%s\"", name, text);
        json_decref(valid);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_that_fits_stays),
        cmocka_unit_test(parameters_go_first_and_then_namespaces),
        cmocka_unit_test(pytorch_kernels_keep_their_operator),
        cmocka_unit_test(cub_kernels_keep_the_users_functor),
        cmocka_unit_test(with_no_functor_the_literals_and_short_types_stay),
        cmocka_unit_test(operators_and_comparisons_are_not_brackets),
        cmocka_unit_test(other_text_loses_its_middle),
        cmocka_unit_test(deep_nesting_is_cut_off),
        cmocka_unit_test(any_text_fits_and_stays_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
