#include "tools/import/aten/memory.h"

namespace meshc::importer {

Memory::Memory(Memory& base, View view)
    : root_(base.root_), base_(&base), view_(std::move(view)), depth_(base.depth_ + 1) {
  constexpr int kMostViews = 256;
  if (depth_ > kMostViews) throw Unsupported("it ends a chain of over 256 views");
}

Array Memory::read() {
  if (!contents_ || version_ != root_->version_) {
    contents_ = base_ == nullptr ? make_() : view_.read(base_->read());
    version_ = root_->version_;
  }
  return *contents_;
}

void Memory::write(const Array& contents) {
  if (base_ == nullptr) {
    contents_ =
        is_stored
            ? contents.with(pointwise("if_training", {contents.term, read().at(contents.axes)}))
            : contents;
    ++version_;
    return;
  }
  if (!view_.write) throw Unsupported("it writes to an expanded tensor");
  base_->write(view_.write(base_->read(), contents));
  contents_.reset();
}

}  // namespace meshc::importer
