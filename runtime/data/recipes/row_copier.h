// Puts a row's cells into an example's inputs, or says why they do not fit.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/data/recipes/recipe.h"

namespace meshc::runtime {

/// Finds the rows that --truncate leaves with nothing to learn or to measure.
class Truncation {
 public:
  explicit Truncation(const DataContext& context)
      : applies_(context.options.truncate && context.pass != Pass::prediction) {}

  bool applies() const { return applies_; }
  /// Takes a row's labels for one input.
  void add(Values labels, const Input& input);
  void add_label(int64_t position, const Input& input);
  bool cuts_off_all_labels() const { return applies_ && has_cut_label_ && !has_kept_label_; }

 private:
  bool applies_;
  bool has_kept_label_ = false, has_cut_label_ = false;
};

class RowCopier {
 public:
  /// Chooses a column for each input that has no part in a task.
  RowCopier(TableReader& reader, const DataContext& context);

  /// Whether a column of those inputs is empty or null.
  bool lacks_others(const Row& row) const;
  /// With the labels among those inputs added.
  Truncation truncation_of(const Row& row) const;
  void copy_others(const Row& row, Example& example) const;

  /// `values` are all or some of the cell of `field`. Those past `used` are padding, and may go.
  void copy(int input, int field, const Row& row, Values values, int64_t used,
            Example& example) const;
  /// Likewise, where only ignored labels at the end are padding.
  void copy(int input, int field, const Row& row, Example& example) const;
  /// Copies the tokens and their mask. An absent or empty `mask` has ones along the tokens.
  void copy_tokens(int field, const Row& row, Values tokens, Values mask, Example& example) const;

  void check_label_count(int input, int field, const Row& row, const Example& example) const;

 private:
  const TableReader* reader_;
  const DataContext* context_;
  std::vector<int> fields_;  ///< By input.
};

/// Whether the row has a mask in this field that leaves no token.
bool is_all_hidden(const Row& row, int mask);

/// How many values come before those at the end that equal `padding`.
int64_t length_before(Values values, int32_t padding);

}  // namespace meshc::runtime
