#include "api/browser/routes.h"
#include "api/mcp/excerpt.h"
#include "api/mcp/guest_http.h"
#include "api/mcp/tool.h"
#include "api/origin.h"
#include "api/ports/guest_port.h"
#include "api/routing.h"
#include "base/text.h"

namespace airlock::api::mcp {
namespace {

using Type = Parameter::Type;

std::string how_to_open(ToolCall& call, const Sandbox& sandbox, uint16_t port,
                        std::string_view path) {
  if (!sandbox.previews.is_public) {
    return fmt::format(
        "To see it, the user runs `airlock port-forward {0} {1}` and opens "
        "http://127.0.0.1:{1}{2}",
        sandbox.id.str(), port, path);
  }
  return fmt::format("The user can open {}://{}-{}.{}{}", scheme_of(call.control.client), port,
                     sandbox.id.str(), call.services().domain, path);
}

Task<Result<Answer>> preview(ToolCall& call) {
  const auto port = static_cast<uint16_t>(call.fields.required_integer("port", 1, UINT16_MAX));
  const std::string path = call.fields.string("path").value_or("/");
  const auto is_visible = [](unsigned char each) { return each > ' ' && each < 0x7f; };
  if (!path.starts_with('/') || path.size() > max_path_bytes ||
      !std::ranges::all_of(path, is_visible)) {
    call.fields.reject("path", "must begin with / and be percent-encoded");
  }
  if (port == envd_port) call.fields.reject("port", "is reserved: use another");
  CO_TRY_LET(detail, co_await call.use());
  const auto stream =
      co_await dial_guest(call.services(), detail.sandbox.id, port, Loopback::reached);
  if (!stream && stream.error().code == Code::not_found) {
    co_return fail(Code::not_found, "nothing listens on port {} yet", port);
  }
  if (!stream) co_return Failure(stream.error());

  std::string body;
  const BodySink take = [&](std::string_view bytes) {
    return body.append(bytes).size() <= max_image_bytes;
  };
  const net::Request request{"GET", path, {{"Accept", "*/*"}}};
  CO_TRY_LET(head, co_await with_deadline(ask_over(**stream, port, request, take),
                                          patient_deadline(guest_answer_time),
                                          "the program did not finish its answer in time"));
  std::string text = fmt::format("{}\nIt answers with status {}\n",
                                 how_to_open(call, detail.sandbox, port, path), head.status);
  for (const auto* name : {"Content-Type", "Location"}) {
    const auto value = head.headers.get(name);
    if (value) text += fmt::format("{}: {}\n", name, printable(*value));
  }
  auto answer = Answer::of_text(text);
  if (body.empty() || answer.add_image(body)) co_return answer;
  const auto shown = first_part(body, call.grant.max_output);
  answer.add_text(plain_text(shown));
  if (shown.size() < body.size()) answer.add_text("[output cut: use curl in the sandbox for more]");
  co_return answer;
}

// The text comes last, as the elements are what the next action needs.
std::string page_as_text(json::object page) {
  const std::string text = Fields(page).string("text").value_or("");
  std::string elements;
  if (const auto* list = page["elements"].if_array()) {
    for (const auto& element : *list) elements += json::serialize(element) + '\n';
  }
  page.erase("text");
  page.erase("elements");
  return json::serialize(page) + (elements.empty() ? "" : "\n[elements]\n" + elements) +
         (text.empty() ? "" : "\n[text]\n" + plain_text(text));
}

Task<Result<Answer>> drive(ToolCall& call) {
  const auto offset = static_cast<size_t>(call.fields.integer("offset", 0).value_or(0));
  CO_TRY_LET(verb, browser::parse_verb(call.fields.required_string("action")));
  json::object body;
  for (const auto& [name, value] : call.arguments) {
    if (name != "sandbox" && name != "action" && name != "offset" && !value.is_null()) {
      body[name] = value;
    }
  }
  CO_TRY_LET(action, browser::parse_action(verb, body));
  CO_TRY_LET(detail, co_await call.use());
  if (!call.grant.has_network()) {
    co_return fail(Code::forbidden, "the browser can open nothing. {}", call.grant.describe());
  }

  const auto open = [&] { return open_browser(call.control, detail.sandbox.id); };
  CO_TRY_LET(companion, co_await once_prepared(open));
  CO_TRY_LET(done, co_await act_in_browser(call.control, companion, action));
  if (verb == browser::Verb::screenshot) {
    if (Answer answer; answer.add_image(done.body)) co_return answer;
    co_return fail(Code::too_large, "the screenshot is over {}", human_size(max_image_bytes));
  }
  CO_TRY_LET(page, parse_json_object(done.body));
  const std::string text = page_as_text(std::move(page));
  const auto rest = std::string_view(text).substr(std::min(offset, text.size()));
  const auto shown = first_part(rest, call.grant.max_output);
  auto answer = Answer::of_text(rest.empty() ? "[nothing more]" : from_whole_character(shown));
  if (shown.size() == rest.size()) co_return answer;
  answer.add_text(verb == browser::Verb::read ? how_to_go_on(offset + shown.size(), text.size())
                                              : "[output cut]");
  co_return answer;
}

}  // namespace

std::vector<Tool> web_tools() {
  return {
      {"preview",
       "Fetch a page from a web server that runs in a sandbox, and learn how the user can open it. "
       "This needs no network.",
       Tool::Effect::reads,
       {sandbox_parameter,
        {"port", "The port that the server listens on", Type::integer, true},
        {"path", "Default: /"}},
       preview},
      {"browser",
       "Drive a sandbox's Chromium, which reaches the hosts that the sandbox may, but not the "
       "sandbox itself. `read` gives the page's text and its elements, each with a ref for the "
       "next action. `fill` puts a secret into a field without showing it to you.",
       Tool::Effect::changes,
       {sandbox_parameter,
        {"action",
         "navigate, back, read, screenshot, click, type, select, scroll or fill",
         {},
         true},
        {"url", "For navigate"},
        {"ref", "The element, from the last read"},
        {"selector", "The element, as a CSS selector"},
        {"text", "For type: replaces the element's text"},
        {"key", "For type: a key to press afterwards, such as Enter, Tab or ArrowDown"},
        {"option", "For select: the label or value"},
        {"down", "For scroll: pixels, negative for up", Type::integer},
        {"right", "For scroll: pixels, negative for left", Type::integer},
        {"secret", "For fill: the secret's name"},
        {"offset", "For read: the byte to begin at", Type::integer},
        {"timeout", "Seconds to wait for the page, up to 300. Default: 60", Type::integer},
        {"acceptDialogs", "Whether to say yes to a dialog that opens", Type::boolean}},
       drive},
  };
}

}  // namespace airlock::api::mcp
