#include "classes.h"

namespace meshc {

Dim read_classes(Model& m, int64_t by_default) {
  std::vector<std::string> names = m.config_list("id2label");
  const Dim classes = m.dim("classes", names.empty() ? by_default : std::ssize(names),
                            suggestion_key("num_labels"));
  require(classes.size >= 2 && classes.size <= 1 << 20,
          "classes must be from 2 to 1048576; regression is not implemented");
  m.choice("problem", {"single_label_classification"}, extension_key("problem_type"));
  if (std::ssize(names) != classes.size) {
    names.clear();
    for (int64_t i = 0; i < classes.size; ++i) names.push_back("LABEL_" + std::to_string(i));
  }
  m.save_config_list(training_key("id2label"), names, /*mapped=*/true);
  return classes;
}

}  // namespace meshc
