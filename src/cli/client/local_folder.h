#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/fd.h"
#include "base/result.h"

namespace airlock::cli {

// A folder to fill with what a guest sends. Whatever the names are, and whatever links are in it or
// are put in it, nothing is written outside it or through a link.
class LocalFolder {
 public:
  // A file that is being written under a name of our own. It is removed unless it is published.
  class Draft {
   public:
    Draft(Draft&& other) noexcept;
    ~Draft();

    const Fd& file() const { return file_; }

    // Replaces a file or a link of that name, but nothing else.
    Result<void> publish(const std::string& name);

   private:
    friend LocalFolder;
    Draft(const LocalFolder& folder, std::string name, Fd file);

    const LocalFolder& folder_;
    std::string name_;
    Fd file_;
  };

  // The user chose this path, so links in it are followed.
  static Result<LocalFolder> open(const std::string& path);

  // A second handle on it.
  Result<LocalFolder> again() const;
  // Nothing if the name is missing, or is anything but a folder.
  Result<std::optional<LocalFolder>> find(const std::string& name) const;
  // Makes the folder unless it is there.
  Result<LocalFolder> enter(const std::string& name, mode_t mode) const;
  Result<Draft> draft(mode_t mode) const;
  Result<void> make_link(const std::string& name, const std::string& target) const;

  int fd() const { return folder_.get(); }
  // For messages.
  std::string path_of(const std::string& name) const;

 private:
  LocalFolder(Fd folder, std::string path) : folder_(std::move(folder)), path_(std::move(path)) {}

  Fd folder_;
  std::string path_;
};

}  // namespace airlock::cli
