// The files of a data set that are not read as they are, and what is read in their place.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "runtime/base/world.h"
#include "runtime/data/text/text_inputs.h"

namespace meshc::runtime {

class Conversions {
 public:
  /// Converts those of `paths` that need it. All processes call this. Keeps references to `inputs`
  /// and `options`. If it `predicts`, rows of text need no labels and stay apart.
  Conversions(const std::vector<Input>& inputs, const DataOptions& options, bool predicts,
              const std::vector<std::string>& paths, World& world);

  /// The file to read for `path`, which may be itself.
  const std::string& stored_as(const std::string& path) const;
  /// For a file of text, once labels are numbered.
  std::unique_ptr<Table> open_tokenized(const std::string& path) const;

  bool has_text() const { return has_text_; }
  /// Of the tokenizer that the text took: the files, and what the ids depend on.
  std::vector<std::string> tokenizer_files() const;
  std::string tokenizer_digest() const;

  bool has_labelled_text() const {
    return has_text_ && text_.model == TextInputs::Model::classifier;
  }
  /// Those that its text has.
  const std::set<std::string>& labels() const { return labels_; }
  /// `trained` are the labels of the job's training data, if it has any.
  void number_labels(const std::set<std::string>& trained, bool announces);
  /// By id. Empty if the labels are numbers.
  const std::vector<std::string>& label_names() const { return label_names_; }

 private:
  const DataOptions& options_;
  TextInputs text_;
  std::map<std::string, std::string> stored_;  ///< By path.
  bool has_text_ = false;
  std::set<std::string> labels_;
  std::vector<std::string> label_names_;
};

}  // namespace meshc::runtime
