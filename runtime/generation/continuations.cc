#include "runtime/generation/continuations.h"

#include "runtime/base/files/json.h"

namespace meshc::runtime {

void ContinuationFile::add(const NewToken& token) {
  Continuation& own = unwritten_[token.row];
  own.ids.push_back(token.id);
  own.logprob += token.logprob;
  own.has_ended = token.is_last;
  for (auto first = unwritten_.begin();
       first != unwritten_.end() && first->first == next_row_ && first->second.has_ended;
       first = unwritten_.erase(first)) {
    write(first->second);
  }
}

void ContinuationFile::write(const Continuation& continuation) {
  std::string line = fmt::format(R"({{"row": {}, "ids": [{}], "logprob": {})", next_row_++,
                                 fmt::join(continuation.ids, ", "),
                                 json_number(static_cast<float>(continuation.logprob)));
  if (codec_ != nullptr)
    line += R"(, "text": )" + json_string(codec_->decode(continuation.ids).text);
  line += "}\n";
  file_.write_at(bytes_, line);
  bytes_ += std::ssize(line);
}

void ContinuationFile::publish() {
  file_.sync();
  file_.publish();
}

}  // namespace meshc::runtime
