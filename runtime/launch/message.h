// What the ranks and the referee say to each other.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace meshc::runtime {

/// Fields are listed beside each kind. Numbers travel as text.
struct Message {
  enum class Kind : char {
    // From the referee.
    greeting,  ///< The invitation's greeting, the timeout in milliseconds, and its host.
    texts,     ///< Every rank's part of an exchange.
    pulse,     ///< The referee is alive.
    hurry,     ///< A verdict is near, and needs fresh beats.
    refusal,   ///< Why this process is not admitted.
    // From a rank.
    hello,      ///< The invitation's password, rank, size and host.
    text,       ///< Its part of an exchange, and the purpose.
    beat,       ///< Whether it has advanced, whether it waits, and its latest collective.
    failure,    ///< An exit status and a message.
    lost_peer,  ///< The same, for what may be the echo of another rank's fault.
    // From either.
    end,  ///< The status to exit with, and the message to print first.
  };
  Kind kind;
  std::vector<std::string> fields;

  /// Empty, or zero, for a field that is missing.
  std::string field(size_t index) const { return index < fields.size() ? fields[index] : ""; }
  int64_t number(size_t index) const;
};

/// The purpose of the exchange after which ranks may leave.
inline constexpr std::string_view kLastExchange = "the end of the job";

}  // namespace meshc::runtime
