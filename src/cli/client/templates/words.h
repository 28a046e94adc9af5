#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// The lines, words, quotes and variables of a Dockerfile.
namespace airlock::cli {

// Without their ends, which may be LF, CRLF or, throughout, CR.
std::vector<std::string_view> lines_of(std::string_view text);

// At blanks that are neither quoted nor escaped. The words keep their quotes.
std::vector<std::string_view> split_words(std::string_view text, char escape);

// The base image has variables that only the server knows, so a word is read in two ways.
struct Word {
  static Word literal(std::string_view text);

  std::string for_server;     // Its variables are left in, and a plain dollar is `\$`.
  Result<std::string> value;  // Fails if it needs a variable that is not known here.
};

struct Scope {
  std::map<std::string, Result<std::string>> variables;
  bool is_complete = false;  // Whether any other name is sure to be unset.
};

enum class Quotes { special, plain };

Result<Word> read_word(std::string_view text, char escape, const Scope& scope,
                       Quotes quotes = Quotes::special);

}  // namespace airlock::cli
