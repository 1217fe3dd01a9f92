// The ids of a classifier's labels.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "runtime/base/program.h"

namespace meshc::runtime {

/// By id. Empty unless the JSON file `path` is there, and its `label2id` names each id from 0 on.
std::vector<std::string> saved_labels(const std::string& path);

/// The names by id, or none where the labels are numbers. `trained` are the labels of the training
/// data, if there is any, and `own` those of the data at hand. `label_file` decides if it has
/// all that are trained; else the names are sorted.
std::vector<std::string> order_labels(const std::set<std::string>& trained,
                                      const std::set<std::string>& own,
                                      const std::string& label_file, const Input& input);

/// Prints the order, and any two names that look like spellings of one.
void announce_labels(const std::vector<std::string>& names);

/// Throws, naming the file `path`, if the label has none.
int64_t id_of_label(const std::string& label, const std::vector<std::string>& names,
                    const std::string& path);

}  // namespace meshc::runtime
