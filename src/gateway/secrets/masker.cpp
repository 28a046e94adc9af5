#include "gateway/secrets/masker.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "net/encoding.h"

namespace airlock::gateway {
namespace {

// Anything shorter would turn up by chance, and spoil replies.
constexpr size_t shortest_value = 4;
constexpr size_t shortest_encoding = 8;

std::string replaced(std::string_view text, char letter, std::string_view by) {
  std::string result;
  for (const char each : text) result += each == letter ? by : std::string_view(&each, 1);
  return result;
}

// The letters that depend on the value alone, when so many other bytes come before it.
std::string base64_within(const std::string& value, size_t before) {
  const size_t first = (8 * before + 5) / 6;
  const size_t end = 8 * (before + value.size()) / 6;
  return net::base64_encode(std::string(before, '\0') + value).substr(first, end - first);
}

std::set<std::string> encodings_of(const std::string& value) {
  const std::string quoted = json::serialize(json::string(value));
  std::set<std::string> forms = {value, quoted.substr(1, quoted.size() - 2), to_hex(value)};
  for (size_t before = 0; before < 3; ++before) {
    const std::string standard = base64_within(value, before);
    forms.insert({standard, replaced(replaced(standard, '+', "-"), '/', "_")});
  }
  for (const auto& form : std::set(forms)) {
    forms.insert({net::percent_encode(form), replaced(form, '/', "\\/")});
  }
  std::erase_if(forms, [](const auto& form) { return form.size() < shortest_encoding; });
  return forms;
}

}  // namespace

Masker::Masker(const std::vector<std::string>& values) {
  std::set<std::string> all;
  for (const auto& value : values) {
    if (value.size() < shortest_value) continue;
    all.insert(value);
    all.merge(encodings_of(value));
  }
  echoes_.assign(all.begin(), all.end());
  for (char byte = 0; byte < ' '; ++byte) breaks_ += byte;
  for (const auto& echo : echoes_) {
    longest_ = std::max(longest_, echo.size());
    std::erase_if(breaks_, [&](char byte) { return echo.find(byte) != std::string::npos; });
  }
}

void Masker::mask_into(std::string_view plain, std::string& masked) const {
  for (const auto& echo : echoes_) {
    for (size_t at = 0; at < plain.size(); at += echo.size()) {
      const void* found = memmem(&plain[at], plain.size() - at, echo.data(), echo.size());
      if (found == nullptr) break;
      at = static_cast<const char*>(found) - plain.data();
      masked.replace(at, echo.size(), echo.size(), '*');
    }
  }
}

std::string Masker::mask(std::string_view whole) const {
  std::string masked(whole);
  mask_into(whole, masked);
  return masked;
}

size_t Masker::length_to_hold() const {
  if (echoes_.empty()) return 0;
  const auto end =
      std::string_view(plain_).substr(plain_.size() - std::min(plain_.size(), longest_ - 1));
  const size_t last_break = end.find_last_of(breaks_);
  return last_break == std::string_view::npos ? end.size() : end.size() - last_break - 1;
}

void Masker::add(std::string_view piece, std::string& out) {
  plain_ += piece;
  masked_ += piece;
  mask_into(plain_, masked_);
  const size_t safe = plain_.size() - length_to_hold();
  out.append(masked_, 0, safe);
  plain_.erase(0, safe);
  masked_.erase(0, safe);
}

void Masker::flush(std::string& out) {
  out += masked_;
  plain_.clear();
  masked_.clear();
}

}  // namespace airlock::gateway
