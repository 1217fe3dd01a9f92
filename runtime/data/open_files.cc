#include "runtime/data/open_files.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "runtime/base/computing.h"
#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/base/world.h"
#include "runtime/data/data_files.h"

namespace meshc::runtime {
namespace {

/// Each process scans some, and learns of the others.
void scan_together(const std::vector<IndexedTable*>& tables, World& world) {
  if (tables.empty()) return;
  const std::vector<std::string> indices = from_each(world, "reading the data", [&] {
    std::ostringstream out;
    for (size_t i = world.process(); i < tables.size(); i += world.processes()) {
      tables[i]->scan([&] { world.report_progress(); }, nullptr);
      tables[i]->write_index(out);
    }
    return out.str();
  });
  for (int process = 0; process < world.processes(); ++process) {
    if (process == world.process()) continue;
    std::istringstream in(indices[process]);
    for (size_t i = process; i < tables.size(); i += world.processes()) tables[i]->read_index(in);
  }
}

/// The files from `next` on that have this member. Moves `next` past them.
template <class File>
std::vector<File*> take_run(const std::vector<DataFile>& files, size_t& next,
                            std::unique_ptr<File> DataFile::* member) {
  std::vector<File*> run;
  for (; next < files.size() && files[next].*member; ++next) {
    run.push_back((files[next].*member).get());
  }
  return run;
}

std::vector<std::string> files_for(const DataOptions& options, Pass pass) {
  const bool trains = pass == Pass::training;
  FileList list =
      list_data_files(options.paths, trains ? options.eval_paths : std::vector<std::string>());
  // Held-out rows come from the files of training, and an evaluation follows each prediction.
  if (trains || options.only_predicts || (pass == Pass::evaluation && options.eval_fraction == 0)) {
    if (!list.no_data.empty()) note("skipped what is no data: {}", list_names(list.no_data));
  }
  if (!list.held_out.empty())
    note("training leaves out the files of --eval-data: {}", list_names(list.held_out));
  return std::move(list.files);
}

std::vector<std::string> training_files(const DataOptions& options) {
  const std::vector<std::string>& paths = options.training_paths;
  if (options.only_predicts || paths.empty() || paths.front() == kSynthetic) return {};
  return list_data_files(paths, options.eval_paths).files;
}

}  // namespace

OpenFiles::OpenFiles(const std::vector<Input>& inputs, const DataOptions& options, Pass pass,
                     World& world)
    : context_(inputs, options, pass),
      paths_(files_for(options, pass)),
      conversions_(inputs, context_.options, context_.draws_no_labels(), paths_, world) {
  if (!conversions_.has_labelled_text()) return;
  // Training decides what each label's id is, so that all passes agree.
  const std::vector<std::string> trained = training_files(options);
  const bool is_same = trained == paths_ && !context_.draws_no_labels();
  conversions_.number_labels(is_same ? conversions_.labels()
                                     : Conversions(inputs, options, false, trained, world).labels(),
                             /*announces=*/pass == Pass::training);
}

void OpenFiles::place(size_t file) const {
  if (file > 0 && files_[file].is_joined_to(files_[file - 1])) {
    files_[file].table()->follow(*files_[file - 1].table());
  }
}

const DataFile& OpenFiles::add(const std::string& path) {
  const DataFile& file =
      files_.emplace_back(open_data_file(path, conversions_, context_, table_rows_));
  if (file.table() != nullptr) table_rows_ += file.table()->rows();
  place(files_.size() - 1);
  return file;
}

void OpenFiles::add_all(World& world) {
  // A text is scanned whole.
  const Computing computing;
  std::vector<IndexedTable*> unscanned;
  for (const std::string& path : paths_) {
    IndexedTable* table = add(path).table();
    if (table != nullptr && table->needs_scan()) unscanned.push_back(table);
  }
  const bool is_alone = world.processes() == 1;
  if (!is_alone) scan_together(unscanned, world);
  // Blocks of rows start where the values of all earlier files put them, so ranks that scan side by
  // side must count those first. The index entries of tokens serve wherever they lie.
  std::vector<IndexedTable*> misplaced;
  for (size_t i = 0; i < files_.size(); ++i) {
    place(i);
    IndexedTable* table = files_[i].table();
    if (table == nullptr || !table->needs_scan()) continue;
    if (is_alone) {
      table->scan([&] { world.report_progress(); }, nullptr);
    } else if (i > 0 && files_[i].rows && files_[i - 1].rows) {
      misplaced.push_back(table);
    }
  }
  scan_together(misplaced, world);
}

ShuffleSpec OpenFiles::shuffle_spec() const {
  int64_t values = 0, examples = 0, row_values = 0, rows = 0;
  for (const DataFile& file : files_) {
    if (file.table() == nullptr) continue;
    values += file.table()->values();
    examples += file.table()->examples();
    if (!file.rows) continue;
    row_values += file.rows->values();
    rows += file.rows->rows() - file.rows->skipped_rows();
  }
  return stratified_shuffle_spec(values / std::max<int64_t>(examples, 1),
                                 row_values / std::max<int64_t>(rows, 1));
}

void OpenFiles::refuse_repeated_files() const {
  std::vector<std::string> with_rows;
  for (size_t i = 0; i < files_.size(); ++i) {
    const IndexedTable* table = files_[i].table();
    if ((table != nullptr ? table->rows() - table->skipped_rows() : files_[i].tensors->rows()) >
        0) {
      with_rows.push_back(with_companions({paths_[i]}).back());
    }
  }
  if (const auto repeated = find_repeated_file(with_rows)) {
    fail(
        "--data has {} and {}, which are one file or copies of one, so rows that --eval-fraction "
        "holds out would be trained on; give only one",
        repeated->first, repeated->second);
  }
}

std::vector<std::unique_ptr<Source>> OpenFiles::join(int64_t runs_per_block) {
  std::vector<std::unique_ptr<Source>> sources;
  for (size_t next = 0; next < files_.size();) {
    if (files_[next].rows) {
      sources.push_back(
          join_rows(take_run(files_, next, &DataFile::rows), context_, runs_per_block));
    } else if (files_[next].tokens) {
      sources.push_back(
          join_tokens(take_run(files_, next, &DataFile::tokens), context_, runs_per_block));
    } else {
      sources.push_back(std::move(files_[next++].tensors));
    }
  }
  return sources;
}

}  // namespace meshc::runtime
