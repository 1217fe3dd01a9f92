// A pair is refused, or else its rows hold each token once. The first byte is the .bin's size.
#include "runtime/data/formats/formats.h"
#include "runtime/engine/device/device.h"
#include "tests/fuzz/input.h"

void meshc::fuzz::parse(std::string_view input) {
  if (input.empty()) return;
  write_file("input.bin", std::string(static_cast<uint8_t>(input[0]), '\x81'));
  try {
    const auto table = runtime::open_megatron(write_file("input.idx", input.substr(1)), "tokens");
    std::vector<int64_t> values;
    int64_t token = 0;
    for (int64_t row = 0; row < table->rows(); ++row) {
      table->read(0, row, values);
      for (size_t i = 0; i < values.size(); ++i) expect(table->flat()->row_of(token++) == row);
    }
    expect(token == table->flat()->size());
  } catch (const std::runtime_error& error) {
    expect(std::string_view(error.what()).starts_with("input."));
  }
}
