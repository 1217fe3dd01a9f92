// C++ as text. Whatever comes from the archive goes through `quoted` or `Identifiers`.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace meshc::importer {

/// A string literal in printable ASCII.
std::string quoted(const std::string& text);
std::string number(double value);
/// As in "{a, b}".
std::string braced(const std::vector<std::string>& items);

/// Small letters, digits and single underscores, with a letter first.
std::string as_word(const std::string& text);
/// The last part of a dotted name that says something: "fc" of "mlp.fc.weight", "net_0" of "net.0".
std::string last_word(const std::string& path);

/// Gives each variable a name that nothing else in the file has.
class Identifiers {
 public:
  std::string add(const std::string& wanted);

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> counts_;
};

/// Breaks a statement into lines of 100 columns, at its outermost spaces.
std::string wrapped(const std::string& statement, size_t indent);

}  // namespace meshc::importer
