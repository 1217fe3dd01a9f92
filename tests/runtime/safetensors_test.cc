#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "runtime/base/safetensors/reader.h"
#include "runtime/engine/device/device.h"
#include "tests/runtime/support/scratch.h"

namespace meshc::runtime::test {
namespace {

using testing::ElementsAre;

constexpr int32_t kInvalid = std::numeric_limits<int32_t>::min();

template <class Out, class Stored>
std::vector<Out> converted(const std::string& dtype, const std::vector<Stored>& stored) {
  const Scratch scratch;
  const SafetensorsReader file(scratch.write(
      "t", safetensors_bytes({{"t", {dtype, {std::ssize(stored)}, bytes_of(stored)}}})));
  std::vector<Out> values(stored.size());
  file.find("t")->read(0, std::ssize(values), values.data());
  return values;
}

/// Empty if the file is accepted.
std::string refusal(const std::string& bytes) {
  const Scratch scratch;
  try {
    const SafetensorsReader file(scratch.write("bad", bytes));
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr(scratch.path("bad")));
    return error.what();
  }
  return "";
}

TEST(Safetensors, ReadsEveryFloatType) {
  EXPECT_THAT((converted<float, float>("F32", {1.5F, -2})), ElementsAre(1.5F, -2));
  EXPECT_THAT((converted<float, double>("F64", {0.1, 1e300})), ElementsAre(0.1F, INFINITY));
  EXPECT_THAT((converted<float, uint16_t>("BF16", {0x3fc0, 0xc000})), ElementsAre(1.5F, -2));
  EXPECT_THAT(
      (converted<float, uint16_t>("F16", {0x3e00, 0xfbff, 0x0400, 0x8001, 0, 0x7c00, 0x7e00})),
      ElementsAre(1.5F, -65504, 0x1p-14F, -0x1p-24F, 0, INFINITY, testing::IsNan()));
}

TEST(Safetensors, ReadsEveryIntegerTypeWithoutWrapping) {
  EXPECT_THAT((converted<int32_t, uint8_t>("BOOL", {0, 1})), ElementsAre(0, 1));
  EXPECT_THAT((converted<int32_t, int8_t>("I8", {-100, 127})), ElementsAre(-100, 127));
  EXPECT_THAT((converted<int32_t, uint8_t>("U8", {156})), ElementsAre(156));
  EXPECT_THAT((converted<int32_t, int16_t>("I16", {-100, 300})), ElementsAre(-100, 300));
  EXPECT_THAT((converted<int32_t, uint16_t>("U16", {50256})), ElementsAre(50256));
  EXPECT_THAT((converted<int32_t, int32_t>("I32", {-100, 70000})), ElementsAre(-100, 70000));
  EXPECT_THAT((converted<int32_t, uint32_t>("U32", {7, -100U})), ElementsAre(7, kInvalid));
  EXPECT_THAT((converted<int32_t, int64_t>("I64", {-100, 1LL << 32})), ElementsAre(-100, kInvalid));
  EXPECT_THAT((converted<int32_t, uint64_t>("U64", {7, -100ULL})), ElementsAre(7, kInvalid));
}

TEST(Safetensors, AcceptsScalarsEmptyTensorsAndUnreadTypes) {
  EXPECT_EQ(refusal(safetensors_bytes({{"a", {"F32", {}, "1234"}},
                                       {"b", {"F32", {0, 3}, ""}},
                                       {std::string(70, '[') + "\"", {"F8_E4M3", {2}, "12"}}})),
            "");
}

TEST(Safetensors, RefusesEveryTruncation) {
  const std::string whole = safetensors_bytes({{"a", {"I32", {2}, "12345678"}}});
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(refusal(whole.substr(0, size)), testing::HasSubstr("truncated")) << size;
  }
}

TEST(Safetensors, RefusesDamagedHeaders) {
  const auto tensor = [](const std::string& shape, const std::string& offsets) {
    return R"({"dtype":"I32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
  };
  const auto only = [&](const std::string& shape, const std::string& offsets) {
    return R"({"a":)" + tensor(shape, offsets) + "}";
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{", "not valid JSON"},
      {R"({"a":1e999})", "not valid JSON"},
      {"[]", "not a JSON object"},
      {R"({"a":)" + std::string(100000, '['), "64 levels"},
      {R"({"a":3})", "dtype"},
      {R"({"__metadata__":{"meshc_format":"2"}})", "meshc format \"2\""},
      {only("[-2]", "[0,8]"), "shape"},
      {only("[2.5]", "[0,8]"), "shape"},
      {only("[3]", "[0,8]"), "takes 12"},
      {only("[4611686018427387906]", "[0,8]"), "overflows"},
      {only("[2]", "[8,0]"), "data_offsets"},
      {only("[2]", "[0]"), "data_offsets"},
      {only("[2]", "[0,18446744073709551615]"), "data_offsets"},
      {only("[1]", "[0,4]"), "no tensor"},
      {R"({"a":)" + tensor("[2]", "[0,8]") + R"(,"b":)" + tensor("[1]", "[4,8]") + "}",
       "two tensors"}};
  for (const auto& [header, message] : cases) {
    EXPECT_THAT(refusal(safetensors_bytes(header, "12345678")), testing::HasSubstr(message));
  }
  EXPECT_THAT(refusal(bytes_of<uint64_t>({100'000'001})), testing::HasSubstr("100 MB"));
}

}  // namespace
}  // namespace meshc::runtime::test
