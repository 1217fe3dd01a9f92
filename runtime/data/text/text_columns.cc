#include "runtime/data/text/text_columns.h"

#include <algorithm>

#include "runtime/data/formats/tokenized.h"
#include "runtime/data/text/label_names.h"

namespace meshc::runtime {
namespace {

class TextColumns final : public Table {
 public:
  TextColumns(const std::string& stored, const std::string& path, const TextInputs& inputs,
              const DataOptions& options, const std::vector<std::string>& label_names)
      : text_(stored) {
    const std::map<std::string, const Input*> readers{
        {"input_ids", inputs.tokens},
        {"labels", inputs.labels},
        {"label", inputs.labels},
        {"rejected_input_ids", inputs.rejected_tokens},
        {"rejected_labels", inputs.rejected_labels},
        {"attention_mask", inputs.mask},
        {"token_type_ids", inputs.segments}};
    for (int place = 0; place < std::ssize(text_.columns()); ++place) {
      const std::string& name = text_.columns()[place];
      const Input* input = readers.at(name);
      if (input == nullptr) continue;
      // A mask hides padding, so such a model need not ask for it.
      const bool is_padded = inputs.mask != nullptr && !input->is_label && !input->role.pads;
      fields_.push_back({{options.column_for(*input), Column::Kind::integers, name != "label"},
                         place,
                         is_padded ? row_length(*input) : 0});
    }
    for (const std::string& label : text_.labels()) {
      label_ids_.push_back(id_of_label(label, label_names, path));
    }
  }

  int64_t rows() const override { return text_.rows(); }

  std::vector<Column> columns() const override {
    std::vector<Column> columns(fields_.size());
    std::ranges::transform(fields_, columns.begin(), &Field::column);
    return columns;
  }

  void keep(const std::vector<int>& columns) override { kept_ = columns; }

  void read(int column, int64_t row, std::vector<int64_t>& values) override {
    const Field& field = fields_[kept_[column]];
    text_.read(field.place, row, values);
    if (values.empty()) return;
    if (!field.column.is_list) values[0] = label_ids_.at(values[0]);
    if (std::ssize(values) < field.padded_length) values.resize(field.padded_length);
  }

 private:
  struct Field {
    Column column;
    int place;
    int64_t padded_length;
  };

  TokenizedText text_;
  std::vector<Field> fields_;
  std::vector<int> kept_;
  std::vector<int64_t> label_ids_;  ///< By the number that the file gives each label.
};

}  // namespace

std::unique_ptr<Table> open_text_columns(const std::string& stored, const std::string& path,
                                         const TextInputs& inputs, const DataOptions& options,
                                         const std::vector<std::string>& label_names) {
  return std::make_unique<TextColumns>(stored, path, inputs, options, label_names);
}

}  // namespace meshc::runtime
