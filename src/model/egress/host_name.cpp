#include "model/egress/host_name.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::egress {
namespace {

constexpr size_t max_name_bytes = 253;
constexpr size_t max_label_bytes = 63;

bool is_label(std::string_view label) {
  return !label.empty() && label.size() <= max_label_bytes &&
         label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
}

// Resolvers and URL parsers read a name that ends so as an address: 2130706433, 0x7f.1, 0177.1.
bool is_number(std::string_view label) {
  const bool hex = label.starts_with("0x");
  return label.find_first_not_of(hex ? "0123456789abcdef" : "0123456789", hex ? 2 : 0) ==
         std::string::npos;
}

}  // namespace

Result<HostName> HostName::parse(std::string_view untrusted) {
  std::string text = to_lower(untrusted.substr(0, max_name_bytes + 2));
  if (text.ends_with('.')) text.pop_back();
  const auto labels = split(text, '.');
  if (text.size() > max_name_bytes || !std::ranges::all_of(labels, is_label) ||
      is_number(labels.back())) {
    return fail(Code::invalid_argument, "\"{}\" is neither a host name nor an IP address",
                printable(untrusted, 128));
  }
  return HostName(std::move(text));
}

bool HostName::is_under(const HostName& zone) const {
  return text_.size() > zone.text_.size() && text_.ends_with(zone.text_) &&
         text_[text_.size() - zone.text_.size() - 1] == '.';
}

}  // namespace airlock::egress
