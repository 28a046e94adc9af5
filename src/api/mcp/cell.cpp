#include "api/mcp/cell.h"

#include "api/input.h"
#include "base/text.h"
#include "base/units.h"
#include "net/encoding.h"

namespace airlock::api::mcp {
namespace {

constexpr size_t max_line_bytes = 16 * MiB;
constexpr size_t max_images = 4;

}  // namespace

void CellOutput::add(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto part = bytes.substr(0, bytes.find('\n'));
    line_ += part.substr(0, max_line_bytes - line_.size());
    if (part.size() == bytes.size()) return;
    bytes.remove_prefix(part.size() + 1);
    take_line(std::exchange(line_, {}));
  }
}

void CellOutput::take_line(std::string_view line) {
  const auto object = parse_message(line);
  if (!object) return out_.add("[output cut: a part is too large, or is malformed]\n");
  Fields event(*object);
  const auto text = [&](std::string_view name) { return event.string(name).value_or(""); };
  const std::string type = text("type");
  if (type == "stdout") out_.add(text("text"));
  if (type == "stderr") err_.add(text("text"));
  if (type == "result") take_result(event);
  if (type == "end_of_execution") has_ended_ = true;
  if (type == "error") {
    has_failed_ = true;
    const std::string traceback = text("traceback");
    const bool names_it = traceback.find(text("name")) != std::string::npos;
    err_.add(traceback.empty() ? "" : traceback + "\n");
    if (!names_it) err_.add(fmt::format("{}: {}\n", text("name"), text("value")));
  }
}

void CellOutput::take_result(Fields& event) {
  if (const auto text = event.string("text")) out_.add(*text + "\n");
  const auto encoded = event.has("png") ? event.string("png") : event.string("jpeg");
  if (!encoded) return;
  auto image = net::base64_decode(trim(*encoded));
  if (image && images_.size() < max_images) return images_.push_back(std::move(*image));
  out_.add(fmt::format("[an image is left out: a call shows up to {}]\n", max_images));
}

}  // namespace airlock::api::mcp
