#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <type_traits>
#include <vector>

#include "tests/emulator/buffer.h"
#include "tests/kernels/cuda/run_step.h"

namespace meshc::kernels::testing {
namespace {

using cuda::bf16;
using cuda::f16;
using emulator::Buffer;
using emulator::Heuristic;

template <class T>
constexpr Precision kPrecision = std::is_same_v<T, float>  ? Precision::f32
                                 : std::is_same_v<T, bf16> ? Precision::bf16
                                                           : Precision::f16;

template <class T>
std::vector<float> widened(const std::vector<T>& values) {
  std::vector<float> wide(values.size());
  std::ranges::transform(values, wide.begin(), [](T value) { return cuda::widen(value); });
  return wide;
}

/// Small integers, so that every order of summation gives the same bits. Their sums outgrow a bf16,
/// so rounding twice shows.
template <class T>
struct Matrices {
  Matrices(MatrixStrides strides, int64_t batch, int64_t rows, int64_t columns,
           std::mt19937& random)
      : strides(strides),
        start(strides.alignment / sizeof(T)),
        values(index(batch - 1, std::max<int64_t>(rows - 1, 0), std::max<int64_t>(columns - 1, 0)) +
               1) {
    for (T& value : values) value = cuda::narrow<T>(static_cast<float>(random() % 33) - 16);
  }

  int64_t index(int64_t member, int64_t row, int64_t column) const {
    return start + (member * strides.batch) + (row * strides.row) + (column * strides.column);
  }

  MatrixStrides strides;
  /// Leaves the first element no more aligned than declared.
  int64_t start;
  std::vector<T> values;
};

template <class In = float, class Out = float>
void expect_exact_product(Product shape, std::mt19937& random) {
  shape.operands = kPrecision<In>;
  shape.result = kPrecision<Out>;
  const Matrices<In> a(shape.a, shape.batch, shape.m, shape.k, random);
  const Matrices<In> b(shape.b, shape.batch, shape.k, shape.n, random);
  Matrices<Out> c(shape.c, shape.batch, shape.m, shape.n, random);
  const Matrices<Out> bias({0, 0, 1, shape.bias_alignment}, 1, 1, shape.n, random);
  const Buffer on_a(a.values), on_b(b.values);
  const Buffer on_c(c.values), on_bias(bias.values);
  run_step({.products = {shape}}, [&](Worker& device) {
    device.product(0, on_a.get() + a.start, on_b.get() + b.start, on_c.get() + c.start,
                   shape.has_bias ? on_bias.get() + bias.start : nullptr);
  });
  const std::vector<float> left = widened(a.values), right = widened(b.values);
  for (int64_t member = 0; member < shape.batch; ++member) {
    for (int64_t i = 0; i < shape.m; ++i) {
      for (int64_t j = 0; j < shape.n; ++j) {
        float sum = shape.has_bias ? cuda::widen(bias.values[bias.index(0, 0, j)]) : 0;
        if (shape.adds) sum = cuda::widen(c.values[c.index(member, i, j)]);
        for (int64_t k = 0; k < shape.k; ++k) {
          sum += left[a.index(member, i, k)] * right[b.index(member, k, j)];
        }
        c.values[c.index(member, i, j)] = cuda::narrow<Out>(sum);
      }
    }
  }
  EXPECT_EQ(widened(on_c.read()), widened(c.values));
}

MatrixStrides random_strides(int64_t rows, int64_t columns, bool is_result, std::mt19937& random) {
  const int64_t gap = random() % 3;
  const int64_t alignment = int64_t{4} << (random() % 7);
  const bool repeated = !is_result && random() % 4 == 0;
  const int64_t batch = repeated ? 0 : ((rows + gap) * (columns + gap)) + (random() % 2);
  if (is_result || random() % 2 == 0) return {batch, columns + gap, 1, alignment};
  return {batch, 1, rows + gap, alignment};
}

void expect_exact_random_products(int count) {
  constexpr void (*kTypes[])(Product, std::mt19937&) = {
      expect_exact_product<float, float>, expect_exact_product<bf16, bf16>,
      expect_exact_product<bf16, float>, expect_exact_product<f16, f16>,
      expect_exact_product<f16, float>};
  std::mt19937 random(count);
  const auto size = [&]() -> int64_t {
    constexpr int64_t kSizes[] = {1, 1, 3, 8, 16, 64, 70};
    return kSizes[random() % std::size(kSizes)];
  };
  for (int i = 0; i < count; ++i) {
    SCOPED_TRACE(i);
    Product shape{.batch = 1 + (i % 3), .m = size(), .n = size(), .k = size()};
    shape.a = random_strides(shape.m, shape.k, false, random);
    shape.b = random_strides(shape.k, shape.n, false, random);
    shape.c = random_strides(shape.m, shape.n, true, random);
    shape.has_bias = random() % 2 == 0;
    shape.bias_alignment = int64_t{4} << (random() % 7);
    shape.adds = !shape.has_bias && i % 4 >= 2;
    kTypes[i % std::size(kTypes)](shape, random);
  }
}

double gelu(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + (0.044715 * x * x * x)))) / 2;
}

/// The sums are small multiples of 1 / 16, which f16 holds exactly.
void expect_gelu(Epilogue epilogue, int64_t m, int64_t n, int64_t alignment, std::mt19937& random) {
  const bool is_gradient = epilogue == Epilogue::gelu_gradient;
  const Product shape{1,
                      m,
                      n,
                      1,
                      {0, 1, 1, 16},
                      {0, n, 1, 16},
                      {0, n, 1, 16},
                      Precision::f16,
                      Precision::f16,
                      !is_gradient,
                      16,
                      false,
                      epilogue,
                      alignment};
  const auto numbers = [&](int64_t count) {
    std::vector<f16> values(count);
    for (f16& value : values)
      value = cuda::narrow<f16>((static_cast<float>(random() % 17) - 8) / 4);
    return values;
  };
  const int64_t start = alignment / sizeof(f16);
  const Buffer a(numbers(m)), b(numbers(n)), bias(numbers(n)), c(numbers(m * n));
  const Buffer tensor(numbers(start + (m * n)));
  run_step({.products = {shape}}, [&](Worker& device) {
    device.product(0, a.get(), b.get(), c.get(), is_gradient ? nullptr : bias.get(),
                   epilogue == Epilogue::gelu ? nullptr : tensor.get() + start);
  });
  const std::vector<float> left = widened(a.read()), right = widened(b.read()),
                           added = widened(bias.read()), result = widened(c.read()),
                           argument = widened(tensor.read());
  for (int64_t i = 0; i < m * n; ++i) {
    const double product = left[i / n] * right[i % n], x = argument[start + i];
    const double expected = is_gradient ? product * (gelu(x + 1e-5) - gelu(x - 1e-5)) / 2e-5
                                        : gelu(product + added[i % n]);
    ASSERT_NEAR(result[i], expected, 1e-6 + (std::abs(expected) * 0x1p-11));
    if (epilogue == Epilogue::gelu_keeping) {
      ASSERT_EQ(x, product + added[i % n]);
    }
  }
}

void expect_exact_sums(Epilogue epilogue, int64_t m, int64_t n, int64_t k, std::mt19937& random) {
  const Product shape{1,
                      m,
                      n,
                      k,
                      {0, 1, m + 8, 16},
                      {0, n, 1, 16},
                      {0, n, 1, 16},
                      Precision::bf16,
                      Precision::f32,
                      false,
                      0,
                      false,
                      epilogue,
                      256};
  const bool of_a = epilogue == Epilogue::sums_of_a;
  const Matrices<bf16> a(shape.a, 1, m, k, random), b(shape.b, 1, k, n, random);
  const Buffer on_a(a.values), on_b(b.values);
  const Buffer<float> c(m * n), sums(of_a ? m : n);
  run_step({.products = {shape}}, [&](Worker& device) {
    device.product(0, on_a.get() + a.start, on_b.get() + b.start, c.get(), nullptr, sums.get());
  });
  std::vector<float> expected(of_a ? m : n);
  for (int64_t i = 0; i < std::ssize(expected) * k; ++i) {
    expected[i / k] +=
        cuda::widen(of_a ? a.values[a.index(0, i / k, i % k)] : b.values[b.index(0, i % k, i / k)]);
  }
  EXPECT_EQ(sums.read(), expected);
}

void expect_right_epilogues(std::mt19937& random) {
  for (const Epilogue epilogue :
       {Epilogue::gelu, Epilogue::gelu_keeping, Epilogue::gelu_gradient}) {
    expect_gelu(epilogue, 33, 72, 16, random);
    expect_gelu(epilogue, 3, 8, 2, random);
    expect_gelu(epilogue, 5, 7, 16, random);
  }
  for (const Epilogue epilogue : {Epilogue::sums_of_a, Epilogue::sums_of_b}) {
    expect_exact_sums(epilogue, 264, 8, 200, random);
    expect_exact_sums(epilogue, 3, 35, 9, random);
  }
}

class CudaProduct : public ::testing::Test {
 protected:
  void TearDown() override { emulator::settings() = {}; }

  std::mt19937 random_;
};

TEST_F(CudaProduct, MatchesPlainLoopsForAnyTypesStridesAndAlignment) {
  expect_exact_random_products(60);
}

TEST_F(CudaProduct, FallsBackHoweverTheHeuristicFindsNothing) {
  int count = 15;
  for (const Heuristic answer :
       {Heuristic::empty, Heuristic::not_supported, Heuristic::failed_result}) {
    emulator::settings().heuristic = answer;
    expect_exact_random_products(count++);
  }
}

TEST_F(CudaProduct, AddsTheBiasWhereEveryEpilogueIsRefused) {
  emulator::settings().epilogues = false;
  expect_exact_random_products(40);
}

TEST_F(CudaProduct, AppliesEpiloguesInCublasLtOrAfterIt) {
  expect_right_epilogues(random_);
  emulator::settings().epilogues = false;
  expect_right_epilogues(random_);
  emulator::settings().heuristic = Heuristic::empty;
  expect_right_epilogues(random_);
}

TEST_F(CudaProduct, LeavesGeluToCublasLtOnlyWhereThatPays) {
  using runtime::cuda::Products;
  constexpr MatrixStrides kSquare{0, 8, 1, 16};
  const Product shape{1,
                      8,
                      8,
                      8,
                      kSquare,
                      kSquare,
                      kSquare,
                      Precision::bf16,
                      Precision::bf16,
                      true,
                      16,
                      false,
                      Epilogue::gelu_keeping,
                      16};
  const Buffer<std::byte> workspace(256);
  for (const auto& [capability, coverage] :
       {std::pair(90, Products::Coverage::epilogue), {80, Products::Coverage::bias}}) {
    emulator::settings().capability = capability;
    EXPECT_EQ(Products({&shape, 1}, false, workspace.get(), nullptr).coverage(0), coverage);
  }
}

TEST_F(CudaProduct, LeavesToCublasLtAllThatItCanDo) {
  using runtime::cuda::Products;
  const Buffer<std::byte> workspace(256);
  const auto coverage = [&](int64_t bias_alignment) {
    constexpr MatrixStrides kSquare{64, 8, 1, 16};
    const Product shape{1,
                        8,
                        8,
                        8,
                        kSquare,
                        kSquare,
                        kSquare,
                        Precision::bf16,
                        Precision::bf16,
                        true,
                        bias_alignment};
    return Products({&shape, 1}, false, workspace.get(), nullptr).coverage(0);
  };
  EXPECT_EQ(coverage(16), Products::Coverage::epilogue);
  EXPECT_EQ(coverage(8), Products::Coverage::product);
  emulator::settings().epilogues = false;
  EXPECT_EQ(coverage(16), Products::Coverage::product);
}

TEST_F(CudaProduct, UsesTf32OnlyOnRequest) {
  constexpr MatrixStrides kScalar{1, 1, 1, 4};
  constexpr float kFine = 1 + 0x1p-20F;
  const Buffer<float> a(std::vector{kFine}), b(std::vector{1.F}), c(1);
  for (const bool tf32 : {false, true}) {
    run_step({.products = {{1, 1, 1, 1, kScalar, kScalar, kScalar}}},
             [&](Worker& device) { device.product(0, a.get(), b.get(), c.get()); }, {.tf32 = tf32});
    EXPECT_EQ(c.read()[0], tf32 ? 1 : kFine);
  }
}

TEST_F(CudaProduct, SplitsALongBatch) {
  expect_exact_product<f16, float>(
      {(2 * 65535) + 1, 1, 2, 3, {3, 3, 1, 256}, {0, 1, 3, 256}, {2, 2, 1, 256}}, random_);
}

TEST_F(CudaProduct, AnEmptyContractionGivesZero) {
  expect_exact_product({2, 3, 4, 0, {0, 1, 1, 4}, {0, 4, 1, 4}, {12, 4, 1, 4}}, random_);
}

}  // namespace
}  // namespace meshc::kernels::testing
