#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::egress {

// Lower-case ASCII with no final dot, and never an address in any spelling.
class HostName {
 public:
  // As it comes in DNS, SNI or Host: only case and one final dot are forgiven.
  static Result<HostName> parse(std::string_view untrusted);

  // Whole labels: badexample.com is not under example.com, and neither is example.com itself.
  bool is_under(const HostName& zone) const;

  const std::string& str() const { return text_; }
  auto operator<=>(const HostName&) const = default;

 private:
  explicit HostName(std::string text) : text_(std::move(text)) {}
  std::string text_;
};

struct HostPattern {
  HostName name;
  bool beneath = false;  // "*.name"

  bool matches(const HostName& host) const { return beneath ? host.is_under(name) : host == name; }
  std::string str() const { return (beneath ? "*." : "") + name.str(); }
  auto operator<=>(const HostPattern&) const = default;
};

}  // namespace airlock::egress
