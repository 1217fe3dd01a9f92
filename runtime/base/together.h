// What all processes of a job do at the same point, and in which they succeed or fail as one.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/base/world.h"

namespace meshc::runtime {

/// Thrown by all processes at once. Its text names the rank at fault.
struct CommonError : Error {
  using Error::Error;
};

/// Its cause was no `Error`: the system withheld something, such as memory or access to a file.
struct CommonSystemError : CommonError {
  using CommonError::CommonError;
};

/// What `work` returns in each process. If it throws in one, all throw, so that they can clean up
/// or go on together.
std::vector<std::string> from_each(World& world, std::string_view purpose,
                                   const std::function<std::string()>& work);

/// Likewise, but only process 0 works.
std::string from_first(World& world, std::string_view purpose,
                       const std::function<std::string()>& work);

/// The sum, modulo 2^64, of what `work` returns in each process.
uint64_t sum_of_each(World& world, std::string_view purpose, const std::function<uint64_t()>& work);

/// Values by their names, both as a user would read them.
using Facts = std::map<std::string, std::string>;

/// "NAME is A `in_a` and B `in_b`", for each fact that differs.
std::vector<std::string> differences(const Facts& a, std::string_view in_a, const Facts& b,
                                     std::string_view in_b);

/// Throws, naming a rank and what differs, unless all processes have the same facts.
void confirm_agreement(World& world, const Facts& facts);

}  // namespace meshc::runtime
