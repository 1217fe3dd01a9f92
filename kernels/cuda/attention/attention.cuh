// `attention`, `attention_gradient`, and `check_attention`, which tries them at start-up.
#pragma once

#include "kernels/cuda/attention/dispatch.cuh"
#include "kernels/cuda/attention/self_check.cuh"
