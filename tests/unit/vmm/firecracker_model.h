#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "base/units.h"
#include "firecracker_rules.h"
#include "support/testing.h"
#include "vmm/vmm.h"

namespace airlock::vmm {

// A stand-in for one Firecracker in its jail, which CI does not have. It keeps to the documented
// order of calls, and reads and writes real snapshot files; the test plays the guest.
class FirecrackerModel {
 public:
  enum class State { not_started, running, paused };
  static constexpr size_t page_size = 4096;

  FirecrackerModel(Layout layout, Machine machine)
      : layout_(std::move(layout)), machine_(std::move(machine)) {}

  State state = State::not_started;
  std::string memory;
  json::object resources;  // The body of each PUT, by its path.
  std::vector<std::string> snapshot_types;

  void guest_writes(size_t page, char letter) {
    EXPECT_EQ(state, State::running);
    memory.replace(page * page_size, page_size, page_size, letter);
    dirty_.insert(page);
  }

  Result<void> handle(const std::string& method, const std::string& path, const json::value& body) {
    const bool is_drive = path.starts_with("/drives/");
    const auto route = rules::routes.find(method + " " + (is_drive ? "/drives/{drive_id}" : path));
    if (route == rules::routes.end()) return fail(Code::protocol, "no such route");
    TRY(rules::check(body, route->second.shape));
    if ((route->second.phase == rules::Phase::before_boot) != (state == State::not_started)) {
      return fail(Code::protocol, "not supported {} starting the microVM",
                  state == State::not_started ? "before" : "after");
    }
    if (is_drive && path != "/drives/" + text(body, "drive_id")) {
      return fail(Code::protocol, "the id from the path does not match the id from the body");
    }

    if (path == "/actions") return boot();
    if (path == "/snapshot/load") return load(body);
    if (path == "/snapshot/create") return snapshot(body);
    if (method == "PATCH" && is_drive) return update_drive(path, body);
    if (path == "/vm") {
      state = text(body, "state") == "Paused" ? State::paused : State::running;
      return {};
    }
    for (const auto* name : {"path_on_host", "kernel_image_path", "initrd_path"}) {
      if (body.as_object().contains(name)) TRY(open_in_jail(text(body, name), O_RDONLY));
    }
    resources[path] = body;
    return {};
  }

 private:
  static std::string text(const json::value& object, const char* name) {
    return object.at(name).as_string().c_str();
  }

  static bool flag(const json::value& object, const char* name) {
    return object.as_object().contains(name) && object.at(name).as_bool();
  }

  // As in the jail: no file can be made, and only those of its own folder with mode 0660 written.
  Result<Fd> open_in_jail(const std::string& path, int flags) const {
    const auto folder = parent_of(path);
    const auto name = path.substr(folder.size());
    const supervisor::JailView view;
    if (folder == view.own) {
      const auto file = layout_.vm_files(machine_.id) + name;
      struct stat status{};
      if (stat(file.c_str(), &status) == 0 && (status.st_mode & 0777) == 0660)
        return open_file(file, flags);
    } else if (flags == O_RDONLY && folder == view.guest) {
      return open_file(layout_.runtime(machine_.runtime) + "/guest" + name, flags);
    } else if (flags == O_RDONLY && folder == view.origin && machine_.origin) {
      return open_file(layout_.checkpoint(*machine_.origin) + name, flags);
    }
    return fail(Code::forbidden, "cannot open {}", path);
  }

  Result<void> boot() {
    if (!resources.contains("/boot-source")) return fail(Code::protocol, "there is no kernel");
    const auto& machine = resources.at("/machine-config");
    memory.assign(machine.at("mem_size_mib").as_int64() * MiB, '\0');
    tracks_dirty_pages_ = flag(machine, "track_dirty_pages");
    state = State::running;
    return {};
  }

  Result<void> load(const json::value& body) {
    if (!resources.empty()) return fail(Code::protocol, "boot resources have been configured");
    const auto& backend = body.at("mem_backend");
    if (text(backend, "backend_type") != "File")
      return fail(Code::protocol, "no page-fault handler");
    TRY_LET(state_file, open_in_jail(text(body, "snapshot_path"), O_RDONLY));
    TRY_LET(memory_file, open_in_jail(text(backend, "backend_path"), O_RDONLY));
    TRY_LET(saved, read_all(state_file.get(), MiB).and_then(parse_json_object));
    resources = saved;
    memory = must(read_all(memory_file.get(), 16 * MiB));
    tracks_dirty_pages_ = flag(body, "track_dirty_pages");
    state = flag(body, "resume_vm") ? State::running : State::paused;
    return {};
  }

  // A bucket that is not given stays as it was.
  Result<void> update_drive(const std::string& path, const json::value& body) {
    if (!resources.contains(path)) return fail(Code::protocol, "there is no such drive");
    for (const auto& bucket : body.at("rate_limiter").as_object()) {
      resources[path].at("rate_limiter").as_object()[bucket.key()] = bucket.value();
    }
    return {};
  }

  Result<void> snapshot(const json::value& body) {
    if (state != State::paused) return fail(Code::protocol, "the microVM is not paused");
    const auto type =
        body.as_object().contains("snapshot_type") ? text(body, "snapshot_type") : "Full";
    if (type == "Diff" && !tracks_dirty_pages_)
      return fail(Code::protocol, "pages are not tracked");
    TRY_LET(state_file, open_in_jail(text(body, "snapshot_path"), O_WRONLY | O_TRUNC));
    TRY_LET(memory_file, open_in_jail(text(body, "mem_file_path"), O_WRONLY));
    TRY(write_all(state_file.get(), json::serialize(resources)));
    for (size_t page = 0; page < memory.size() / page_size; ++page) {
      if (type == "Diff" && !dirty_.contains(page)) continue;
      const auto at = page * page_size;
      EXPECT_EQ(pwrite(memory_file.get(), &memory[at], page_size, static_cast<off_t>(at)),
                page_size);
    }
    dirty_.clear();
    snapshot_types.push_back(type);
    return {};
  }

  Layout layout_;
  Machine machine_;
  bool tracks_dirty_pages_ = false;
  std::set<size_t> dirty_;
};

}  // namespace airlock::vmm
