#include "cli/client/templates/words.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "base/text.h"

namespace airlock::cli {
namespace {

constexpr int max_nesting = 16;
constexpr size_t max_value_bytes = 1 << 20;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

void append(Word& word, const Word& more) {
  word.for_server += more.for_server;
  if (!word.value) return;
  if (!more.value) {
    word.value = more.value;
  } else if (word.value->size() + more.value->size() > max_value_bytes) {
    word.value = fail(Code::too_large, "a value is longer than {}", human_size(max_value_bytes));
  } else {
    *word.value += *more.value;
  }
}

class WordReader {
 public:
  WordReader(std::string_view text, char escape, const Scope& scope, Quotes quotes)
      : rest_(text), escape_(escape), scope_(scope), quotes_(quotes) {}

  // Up to and past `closer`, or to the end if there is none.
  Result<Word> read_until(std::optional<char> closer, int depth) {
    if (depth > max_nesting) return fail(Code::invalid_argument, "variables are nested too deep");
    Word word;
    while (!rest_.empty()) {
      const char c = take();
      if (c == closer) return word;
      TRY_LET(part, read_part(c, closer == '"' || quotes_ == Quotes::plain, depth));
      // The server would take the pair for an escaped dollar.
      if (quotes_ == Quotes::special && word.for_server.ends_with('\\') &&
          part.for_server.starts_with('$')) {
        return fail(Code::unsupported, "a backslash just before a variable is not supported");
      }
      append(word, part);
    }
    if (closer) return fail(Code::invalid_argument, "a closing {} is missing", *closer);
    return word;
  }

 private:
  char take() { return take(1).front(); }
  std::string_view take(size_t count) {
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view take_while(bool (*belongs)(char)) {
    return take(std::ranges::find_if_not(rest_, belongs) - rest_.begin());
  }

  Result<Word> read_part(char first, bool quoted, int depth) {
    if (first == '$') return read_variable(depth);
    if (first == escape_ && (!quoted || next_is_escapable())) return Word::literal(take(1));
    if (first == '"' && !quoted) return read_until('"', depth + 1);
    if (first != '\'' || quoted) return Word::literal({&first, 1});
    Word word = Word::literal(take(rest_.find('\'')));
    if (take(1).empty()) return fail(Code::invalid_argument, "a closing ' is missing");
    return word;
  }

  bool next_is_escapable() const {
    return rest_.starts_with('$') || rest_.starts_with(escape_) ||
           (rest_.starts_with('"') && quotes_ == Quotes::special);
  }

  Result<Word> read_variable(int depth) {
    if (rest_.starts_with('{')) return read_braces(depth);
    // A shell's own parameters, such as $1 and $@, are never set.
    if (!take_while(is_digit).empty()) return Word();
    if (rest_.find_first_of("@*#?-$!") == 0) {
      take();
      return Word();
    }
    const std::string name(take_while(is_in_name));
    if (name.empty()) return Word::literal("$");
    return Word{"${" + name + "}", look_up(name)};
  }

  Result<Word> read_braces(int depth) {
    const std::string_view whole = rest_.substr(0, rest_.find('}') + 1);
    if (whole.empty()) return fail(Code::invalid_argument, "a closing }} is missing");
    take();
    const std::string name(take_while(is_in_name));
    const std::string form(take(rest_.starts_with(':') ? 2 : 1));
    if (name.empty() || (form != "}" && form != ":-" && form != ":+")) {
      return fail(Code::unsupported,
                  "${} is not supported: write ${{NAME}}, ${{NAME:-word}} or ${{NAME:+word}}",
                  printable(whole, 60));
    }
    Word word{"${" + name + form, look_up(name)};
    if (form == "}") return word;
    TRY_LET(other, read_until('}', depth + 1));
    word.for_server += other.for_server + "}";
    if (word.value && word.value->empty() == (form == ":-")) word.value = other.value;
    return word;
  }

  Result<std::string> look_up(const std::string& name) const {
    const auto found = scope_.variables.find(name);
    if (found != scope_.variables.end()) return found->second;
    if (scope_.is_complete) return "";
    return fail(Code::invalid_argument,
                "${0} is needed before the build starts, and no ARG or ENV above sets it; "
                "set it, or write {1}${0} for the text itself",
                name, escape_);
  }

  std::string_view rest_;
  char escape_;
  const Scope& scope_;
  Quotes quotes_;
};

}  // namespace

std::vector<std::string_view> lines_of(std::string_view text) {
  auto lines = split(text, text.find('\n') == std::string_view::npos ? '\r' : '\n');
  for (auto& line : lines) {
    while (line.ends_with('\r')) line.remove_suffix(1);
  }
  return lines;
}

std::vector<std::string_view> split_words(std::string_view text, char escape) {
  std::vector<std::string_view> words;
  for (text = trim(text); !text.empty();) {
    size_t end = 0;
    for (char quote = 0; end < text.size(); ++end) {
      const char c = text[end];
      if (quote == 0 && (c == ' ' || c == '\t')) break;
      if (c == escape && quote != '\'' && end + 1 < text.size()) {
        ++end;
      } else if (c == quote) {
        quote = 0;
      } else if (quote == 0 && (c == '"' || c == '\'')) {
        quote = c;
      }
    }
    words.push_back(text.substr(0, end));
    text = trim(text.substr(end));
  }
  return words;
}

Word Word::literal(std::string_view text) {
  Word word{"", std::string(text)};
  for (const char c : text) word.for_server.append(c == '$' ? "\\" : "").push_back(c);
  return word;
}

Result<Word> read_word(std::string_view text, char escape, const Scope& scope, Quotes quotes) {
  return WordReader(text, escape, scope, quotes).read_until(std::nullopt, 0);
}

}  // namespace airlock::cli
