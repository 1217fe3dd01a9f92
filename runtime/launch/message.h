// What the ranks and the coordinator say to each other.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace meshc::runtime {

/// Fields are listed beside each kind. Numbers travel as text.
struct Message {
  enum class Kind : char {
    // From the coordinator.
    greeting,   ///< The server token, the timeout in milliseconds, and its host.
    rejection,  ///< Why this process is not admitted.
    reply,      ///< To `exchange`, every rank's part; to `wait_for_step`, nothing.
    keepalive,
    request_heartbeats,  ///< The job is about to end, and its status must be fresh.
    // From a rank.
    hello,      ///< The client token, rank, size and host.
    heartbeat,  ///< Whether it has progressed, whether it waits, its latest collective and step.
    exchange,   ///< Its part of an exchange, and the purpose.
    wait_for_step,  ///< The step that rank 0 must reach.
    failure,        ///< An exit status, a message, and whether it has merely lost a peer.
    // From either.
    abort,  ///< The status to exit with, and the message to print first.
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
