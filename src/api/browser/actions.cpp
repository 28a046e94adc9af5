#include "api/browser/actions.h"

#include <algorithm>
#include <array>

#include "api/input.h"
#include "base/text.h"
#include "model/secrets/names.h"

namespace airlock::api::browser {
namespace {

constexpr std::array verb_names = {"navigate", "back",   "read",   "screenshot", "click",
                                   "type",     "select", "scroll", "fill"};

// None is a modifier, so nothing can be copied or pasted.
constexpr std::array key_names = {"Enter",     "Tab",       "Escape",    "Backspace", "Delete",
                                  "Home",      "End",       "PageUp",    "PageDown",  "ArrowUp",
                                  "ArrowDown", "ArrowLeft", "ArrowRight"};

std::string list_of(const auto& names) { return join({names.begin(), names.end()}, ", "); }

std::vector<std::string_view> fields_of(Verb verb) {
  switch (verb) {
    case Verb::navigate: return {"url", "timeout", "acceptDialogs"};
    case Verb::back: return {"timeout", "acceptDialogs"};
    case Verb::click: return {"ref", "selector", "timeout", "acceptDialogs"};
    case Verb::type: return {"ref", "selector", "text", "key", "timeout", "acceptDialogs"};
    case Verb::select: return {"ref", "selector", "option", "timeout", "acceptDialogs"};
    case Verb::scroll: return {"ref", "selector", "right", "down", "timeout", "acceptDialogs"};
    case Verb::fill: return {"ref", "selector", "secret", "timeout", "acceptDialogs"};
    case Verb::read:
    case Verb::screenshot: break;
  }
  return {};
}

std::string read_required(Fields& fields, std::string_view name, size_t limit) {
  if (!fields.has(name)) fields.reject(name, "is required");
  return read_text(fields, name, limit);
}

std::optional<Element> read_element(Fields& fields) {
  const bool has_ref = fields.has("ref");
  if (!has_ref && !fields.has("selector")) return std::nullopt;
  if (has_ref && fields.has("selector")) fields.reject("selector", "cannot be given with ref");
  return Element{has_ref ? Element::By::ref : Element::By::selector,
                 read_text(fields, has_ref ? "ref" : "selector", max_phrase_bytes)};
}

std::string read_url(Fields& fields) {
  const std::string url = read_required(fields, "url", max_url_bytes);
  const size_t colon = std::min(url.find("://"), url.size());
  const std::string scheme = to_lower(url.substr(0, colon));
  if ((scheme != "http" && scheme != "https") || url.size() <= colon + 3) {
    fields.reject("url", "must start with http:// or https:// and a host");
  }
  if (std::ranges::any_of(url, [](unsigned char each) { return each < ' '; })) {
    fields.reject("url", "must not hold a control character");
  }
  return scheme + url.substr(colon);
}

void read_typing(Fields& fields, Action& action) {
  if (fields.has("text")) action.text = read_text(fields, "text", max_typed_bytes);
  action.key = fields.string("key");
  if (!action.text && !action.key) fields.reject("text", "or key is required");
  if (action.key && std::ranges::find(key_names, *action.key) == key_names.end()) {
    fields.reject("key", "must be one of " + list_of(key_names));
  }
}

bool needs_element(const Action& action) {
  if (action.verb == Verb::type) {
    return action.text || action.key == "Backspace" || action.key == "Delete";
  }
  return action.verb == Verb::click || action.verb == Verb::select || action.verb == Verb::fill;
}

json::object call_named(std::string_view name, const Action& action) {
  return {{"action", name},
          {"wait", action.load_time.count()},
          {"acceptDialogs", action.accepts_dialogs}};
}

}  // namespace

Result<Verb> parse_verb(std::string_view name) {
  const auto found = std::ranges::find(verb_names, name);
  if (found != verb_names.end()) return static_cast<Verb>(found - verb_names.begin());
  return fail(Code::invalid_argument, "\"{}\" is not an action of the browser; those are {}",
              printable(name, 64), list_of(verb_names));
}

Result<Action> parse_action(Verb verb, const json::object& body) {
  const auto known = fields_of(verb);
  if (known.empty() && !body.empty()) {
    return fail(Code::invalid_argument, "{} is not a known field; this action has none",
                printable(body.begin()->key(), 128));
  }
  TRY(check_known_fields(body, known));

  Fields fields(body);
  Action action{.verb = verb, .element = read_element(fields)};
  if (verb == Verb::navigate) action.url = read_url(fields);
  if (verb == Verb::type) read_typing(fields, action);
  if (verb == Verb::select) action.option = read_required(fields, "option", max_phrase_bytes);
  if (verb == Verb::fill) action.secret = fields.required_string("secret");
  action.right = fields.integer("right", -max_scroll_pixels, max_scroll_pixels).value_or(0);
  action.down = fields.integer("down", -max_scroll_pixels, max_scroll_pixels).value_or(0);
  action.accepts_dialogs = fields.boolean("acceptDialogs").value_or(false);
  if (const auto seconds = fields.integer("timeout", 1, max_load_time.count())) {
    action.load_time = std::chrono::seconds(*seconds);
  }
  if (needs_element(action) && !action.element) fields.reject("ref", "or selector is required");
  TRY(fields.check());
  if (verb == Verb::fill) TRY(parse_secret_name(action.secret));
  return action;
}

json::object call_for(const Action& action) {
  const Verb verb = action.verb;
  auto call =
      call_named(verb == Verb::fill ? "aim" : verb_names.at(static_cast<size_t>(verb)), action);
  if (const auto& element = action.element) {
    call[element->by == Element::By::ref ? "ref" : "selector"] = element->text;
  }
  if (action.text) call["text"] = *action.text;
  if (action.key) call["key"] = *action.key;
  if (verb == Verb::navigate) call["url"] = action.url;
  if (verb == Verb::select) call["option"] = action.option;
  if (verb == Verb::scroll) {
    call["right"] = action.right;
    call["down"] = action.down;
  }
  return call;
}

json::object call_to_fill(const Action& action, std::string_view handle, std::string_view value) {
  auto call = call_named("fill", action);
  call["handle"] = handle;
  call["value"] = value;
  return call;
}

}  // namespace airlock::api::browser
