meshc_add_unit_test(cuda_kernels_test
  SOURCES attention_test.cc cache_test.cc convolution_test.cc cudnn_attention_test.cc
    product_test.cc reduce_test.cc routing_test.cc scatter_test.cc
    tensor_attention_test.cc tensor_dropout_test.cc
  LIBRARIES meshc_emulator)
target_compile_options(cuda_kernels_test PRIVATE ${device_flags})
