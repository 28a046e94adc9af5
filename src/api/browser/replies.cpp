#include "api/browser/replies.h"

#include <algorithm>
#include <array>
#include <span>

#include "api/input.h"
#include "base/text.h"
#include "net/encoding.h"

namespace airlock::api::browser {
namespace {

constexpr size_t max_message_bytes = 1 * KiB;
constexpr size_t max_handle_bytes = 64;
constexpr size_t max_origin_bytes = 300;
constexpr std::string_view png_signature = "\x89PNG\r\n\x1a\n";

struct Member {
  std::string_view name;
  json::kind kind;
  std::span<const Member> of_items;  // For a list of objects. Any other list is of strings.
};

constexpr auto dialog_members = std::to_array<Member>({
    {"kind", json::kind::string},
    {"text", json::kind::string},
    {"accepted", json::kind::bool_},
});

constexpr auto element_members = std::to_array<Member>({
    {"ref", json::kind::string},
    {"kind", json::kind::string},
    {"name", json::kind::string},
    {"url", json::kind::string},
    {"value", json::kind::string},
    {"options", json::kind::array},
    {"checked", json::kind::bool_},
    {"disabled", json::kind::bool_},
    {"frame", json::kind::string},
});

constexpr auto page_members = std::to_array<Member>({
    {"url", json::kind::string},
    {"title", json::kind::string},
    {"tabs", json::kind::int64},
    {"loaded", json::kind::bool_},
    {"dialogs", json::kind::array, dialog_members},
    {"text", json::kind::string},
    {"elements", json::kind::array, element_members},
    {"truncated", json::kind::bool_},
});

bool conforms(const json::object& object, std::span<const Member> members) {
  for (const auto& entry : object) {
    const auto member = std::ranges::find(members, std::string_view(entry.key()), &Member::name);
    if (member == members.end() || member->kind != entry.value().kind()) return false;
    if (!entry.value().is_array()) continue;
    for (const json::value& item : entry.value().get_array()) {
      const bool fits = member->of_items.empty()
                            ? item.is_string()
                            : item.is_object() && conforms(item.get_object(), member->of_items);
      if (!fits) return false;
    }
  }
  return true;
}

Failure malformed() { return fail(Code::protocol, "the browser's answer was malformed"); }

// templates/browser/driver/errors.py has the reasons.
Code code_for(std::string_view reason) {
  if (reason == "invalid") return Code::invalid_argument;
  if (reason == "conflict") return Code::conflict;
  if (reason == "busy") return Code::exhausted;
  return reason == "timeout" ? Code::timeout : Code::protocol;
}

}  // namespace

Result<json::object> parse_reply(std::string_view line) {
  auto reply = parse_message(line);
  if (!reply && reply.error().code == Code::too_large) {
    return fail(Code::too_large, "the page holds more than can be read");
  }
  if (!reply) return malformed();
  Fields fields(*reply);
  if (!fields.has("error")) return reply;
  return fail(code_for(fields.string("error").value_or("")), "{}",
              printable(fields.string("message").value_or(""), max_message_bytes));
}

Result<json::object> page_in(const json::object& reply) {
  if (!reply.contains("url") || !conforms(reply, page_members)) return malformed();
  return reply;
}

Result<std::string> png_in(const json::object& reply) {
  auto png = net::base64_decode(Fields(reply).string("png").value_or(""));
  if (!png || !png->starts_with(png_signature)) return malformed();
  return std::move(*png);
}

Result<Aim> aim_in(const json::object& reply) {
  Fields fields(reply);
  Aim aim{fields.required_string("handle"), fields.required_string("origin")};
  const std::string kind = fields.required_string("field");
  if (kind == "password") aim.field = Field::password;
  if (kind == "text") aim.field = Field::text;
  const bool is_bounded =
      aim.handle.size() <= max_handle_bytes && aim.origin.size() <= max_origin_bytes;
  if (!fields.check() || !is_bounded) return malformed();
  return aim;
}

}  // namespace airlock::api::browser
