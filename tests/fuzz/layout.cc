// A string is refused at a place inside it, or else printing it back changes nothing.
#include "ir/layout/syntax.h"
#include "tests/fuzz/input.h"

void meshc::fuzz::parse(std::string_view input) {
  const auto round_trip = [&](auto read, auto print) {
    std::string printed;
    try {
      printed = print(read(input));
    } catch (const SyntaxError& error) {
      return expect(error.offset <= input.size());
    }
    expect(print(read(printed)) == printed);
  };
  round_trip(parseMesh, printExtents);
  round_trip(parseShape, printExtents);
  round_trip(parseRules, printRules);
}
