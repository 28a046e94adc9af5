#pragma once

#include <sys/types.h>

#include <functional>
#include <map>

#include "base/fd.h"
#include "cli/client/sandbox.h"

namespace airlock::cli {

struct GuestEntry {
  enum class Type { file, folder, other };

  std::string name;
  std::string path;
  Type type = Type::other;  // For a link, of what it points to.
  bool is_link = false;
  mode_t mode = 0;
  uint64_t size = 0;
};

struct Link {
  std::string path;
  std::string target;
};

// A sandbox's files. What it gives is the guest's word, and may be a lie.
class GuestFiles {
 public:
  // An empty user is the sandbox's default one.
  GuestFiles(RemoteSandbox sandbox, std::string user);

  Task<Result<GuestEntry>> stat(std::string path);
  Task<Result<std::vector<GuestEntry>>> list(std::string path);

  // With its parents. It may be there already.
  Task<Result<void>> make_folder(std::string path);

  // With all that is in it. It may be missing.
  Task<Result<void>> remove(std::string path);

  using Sink = std::function<Result<void>(std::string_view)>;
  Task<Result<void>> download(std::string path, Sink take);
  Task<Result<void>> download(std::string path, const Fd& file);

  // Gives the absolute path.
  Task<Result<std::string>> upload(net::BodyReader& source, std::string path);
  Task<Result<std::string>> upload(const Fd& file, std::string path);

  // Gives what the program prints, if it succeeds.
  Task<Result<std::string>> run(std::vector<std::string> argv, std::string user);

  // The file routes cannot do these, so they run the guest's sh, chmod, ln and readlink.
  Task<Result<void>> set_mode(mode_t mode, std::vector<std::string> paths);
  Task<Result<void>> make_links(std::vector<Link> links);
  // A target has U+FFFD in place of bytes that are not UTF-8.
  Task<Result<std::vector<std::string>>> read_links(std::vector<std::string> paths);
  // SHA-256 in hex, by path. It may lack any of them, as the guest may lack sha256sum.
  Task<Result<std::map<std::string, std::string>>> digests(std::vector<std::string> paths);

 private:
  Task<Result<json::object>> call(std::string method, std::string path);
  Task<Result<std::string>> run_script(std::string script, std::vector<std::string> words,
                                       std::string user);

  RemoteSandbox sandbox_;
  std::string user_;
};

}  // namespace airlock::cli
