#pragma once

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>

#include "firecracker_model.h"
#include "vmm/firecracker.h"

namespace airlock::vmm {

// What goes wrong with the next request for a route.
struct Fault {
  enum Kind { refuse, refuse_after_doing, hang_up, die, stall } kind;
  std::string message = {};
};

// Stands in for the supervisor, and serves the sockets of each FirecrackerModel that it launches.
class Rig : public std::enable_shared_from_this<Rig> {
 public:
  struct Process {
    FirecrackerModel model;
    Fd ended{eventfd(0, EFD_CLOEXEC)};  // Readable, as a pidfd would be.
    Fd console{memfd_create("console", MFD_CLOEXEC)};
    bool alive = true;
  };

  Host host;
  std::map<std::string, Fault> faults;  // By "METHOD PATH", with " Paused" or " Resumed" for /vm.
  std::vector<std::string> requests;
  int refused_connections = 0;
  std::string dying_words;  // If set, the next process prints this and ends at once.
  std::string vsock_answer = "OK 1073741824\n";
  std::vector<AsyncFd> vsock_connections;

  static Task<std::shared_ptr<Rig>> make() {
    const auto executor = co_await this_executor;
    auto rig = std::make_shared<Rig>();
    auto [ours, theirs] = socket_pair(SOCK_SEQPACKET);
    rig->host = {{rig->folder_.path()},
                 std::make_shared<supervisor::Client>(executor, std::move(theirs)),
                 {.bytes_per_second = 1000, .operations_per_second = 10}};
    for (const auto* name : {"/vmlinux", "/initramfs", "/modules.img"}) {
      make_file(rig->host.layout.runtime(rig->runtime_) + "/guest" + name, "");
    }
    spawn(executor, supervise(rig, AsyncFd(executor, std::move(ours))));
    co_return rig;
  }

  Machine new_machine(std::optional<CheckpointId> origin = {}) {
    Machine machine{VmId::generate(), Backend::firecracker, runtime_, {2, 1, 1}, std::move(origin)};
    make_file(host.layout.vm_files(machine.id) + "/disk", "disk of " + machine.id.str());
    return machine;
  }

  Task<Result<std::shared_ptr<Vm>>> start(std::optional<CheckpointId> origin = {}) {
    return firecracker::start(host, new_machine(std::move(origin)), copy_file);
  }

  Task<std::shared_ptr<Vm>> adopt(Machine machine) {
    auto jailed = must(co_await host.supervisor->find(machine.id));
    co_return must(co_await firecracker::adopt(host, machine, std::move(jailed), copy_file));
  }

  Task<Result<CheckpointId>> checkpoint(Vm& vm) {
    const auto id = CheckpointId::generate();
    std::filesystem::create_directories(host.layout.checkpoint(id));
    CO_TRY(co_await vm.checkpoint(host.layout.checkpoint(id)));
    co_return id;
  }

  FirecrackerModel& model(const Vm& vm) { return processes_.at(vm.machine().id).model; }

  // Ends with the request for which a `stall` was set.
  Task<void> stalled() {
    while (!stalled_) co_await changed_.wait();
  }
  void end_stall() { stalled_ = false, changed_.notify_all(); }

  Task<void> runs(const Vm& vm) {
    while (model(vm).state != FirecrackerModel::State::running) co_await changed_.wait();
  }

 private:
  static std::pair<Fd, Fd> socket_pair(int type) {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), 0);
    return {Fd(ends[0]), Fd(ends[1])};
  }

  static void make_file(const std::string& path, std::string_view bytes) {
    std::filesystem::create_directories(parent_of(path));
    must(replace_file(path, bytes, own_file_mode, Durability::survives_process));
  }

  static Result<void> copy_file(const std::string& from, const std::string& to, mode_t mode) {
    if (exists(to)) return fail(Code::already_exists, "{} exists", to);
    TRY_LET(bytes, read_file(from, 16 * MiB));
    return replace_file(to, bytes, mode, Durability::survives_process);
  }

  static void end(Process& process, std::string_view words) {
    must(write_all(process.console.get(), words));
    process.alive = false;
    eventfd_write(process.ended.get(), 1);
  }

  static Task<void> supervise(std::shared_ptr<Rig> rig, AsyncFd socket) {
    while (co_await socket.wait_readable()) {
      supervisor::Request request;
      if (!supervisor::receive_packet(socket.get(), std::as_writable_bytes(std::span(&request, 1))))
        continue;
      supervisor::Reply reply{.serial = request.serial,
                              .text = decltype(reply.text)("exited with status 1")};
      auto fds = rig->perform(request, co_await this_executor);
      if (!fds) {
        reply.failure = fds.error().code;
        reply.text = decltype(reply.text)(fds.error().message);
        fds = std::vector<Fd>();
      }
      must(supervisor::send_packet(socket.get(), std::as_bytes(std::span(&reply, 1)), *fds));
    }
  }

  Result<std::vector<Fd>> perform(const supervisor::Request& request, const Executor& executor) {
    using supervisor::Operation;
    TRY_LET(id, VmId::parse(request.vm.view()));
    if (request.operation == Operation::launch) {
      TRY_LET(machine, supervisor::parse_machine(request));
      processes_.emplace(id, Process{{host.layout, machine}});
      if (!dying_words.empty()) end(processes_.at(id), dying_words);
    }
    auto& process = processes_.at(id);
    std::vector<Fd> fds;
    if (request.operation == Operation::remove) {
      end(process, "");
    } else if (request.operation != Operation::connect) {
      fds.emplace_back(dup(process.ended.get()));
      fds.emplace_back(dup(process.console.get()));
    } else if (!process.alive || refused_connections-- > 0) {
      return fail(Code::not_found, "nothing listens");
    } else {
      auto [ours, theirs] = socket_pair(SOCK_STREAM);
      AsyncFd socket(executor, std::move(ours));
      spawn(executor, request.door == supervisor::Door::control
                          ? serve_api(shared_from_this(), process, std::move(socket))
                          : serve_vsock(shared_from_this(), std::move(socket)));
      fds.push_back(std::move(theirs));
    }
    return fds;
  }

  static Task<std::optional<std::string>> read_until(AsyncFd& socket, std::string_view ending,
                                                     size_t least = 0) {
    std::string text;
    while (!text.ends_with(ending) || text.size() < least) {
      char next = 0;
      if ((co_await socket.read_some({&next, 1})).value_or(0) == 0) co_return std::nullopt;
      text += next;
    }
    co_return text;
  }

  static Task<void> serve_vsock(std::shared_ptr<Rig> rig, AsyncFd socket) {
    EXPECT_EQ(co_await read_until(socket, "\n"), "CONNECT 1024\n");
    if (rig->vsock_answer.empty()) co_return;
    must(co_await socket.write_all(rig->vsock_answer));
    rig->vsock_connections.push_back(std::move(socket));
  }

  // Firecracker's HTTP takes a body only with a Content-Length.
  static Task<void> serve_api(std::shared_ptr<Rig> rig, Process& process, AsyncFd socket) {
    while (const auto head = co_await read_until(socket, "\r\n\r\n")) {
      constexpr std::string_view header = "\r\ncontent-length: ";
      const auto length = std::stoul(head->substr(to_lower(*head).find(header) + header.size()));
      const auto body = must(parse_json_object((co_await read_until(socket, "", length)).value()));
      const auto words = split(*head, ' ');
      const auto answer =
          co_await rig->answer(process, std::string(words[0]), std::string(words[1]), body);
      rig->changed_.notify_all();
      if (!answer || !co_await socket.write_all(*answer)) break;
    }
  }

  // Like Firecracker, it works on one request at a time.
  Task<std::optional<std::string>> answer(Process& process, std::string method, std::string path,
                                          json::object body) {
    const auto turn = co_await one_at_a_time_.lock();
    auto name = method + " " + path;
    if (path == "/vm") name += std::string(" ") + body.at("state").as_string().c_str();
    requests.push_back(name);

    const auto fault = faults.extract(name);
    const auto has = [&](Fault::Kind kind) { return fault && fault.mapped().kind == kind; };
    if (has(Fault::die)) end(process, fault.mapped().message);
    if (has(Fault::die) || has(Fault::hang_up)) co_return std::nullopt;
    if (has(Fault::stall)) stalled_ = true, changed_.notify_all();
    while (stalled_) co_await changed_.wait();

    auto done = has(Fault::refuse) ? ok() : process.model.handle(method, path, body);
    EXPECT_TRUE(done) << name << ": " << done.error().message;
    if (has(Fault::refuse) || has(Fault::refuse_after_doing))
      done = fail(Code::internal, "{}", fault.mapped().message);
    if (done) co_return "HTTP/1.1 204 \r\nConnection: keep-alive\r\n\r\n";
    const auto text = json::serialize(json::object{{"fault_message", done.error().message}});
    co_return fmt::format("HTTP/1.1 400 \r\nContent-Length: {}\r\n\r\n{}", text.size(), text);
  }

  TemporaryFolder folder_;
  RuntimeId runtime_ = RuntimeId::generate();
  std::map<VmId, Process> processes_;
  Mutex one_at_a_time_;
  Condition changed_;
  bool stalled_ = false;
};

}  // namespace airlock::vmm
