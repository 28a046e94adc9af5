#pragma once

#include <map>
#include <optional>

#include "base/fd.h"
#include "model/egress/address.h"
#include "model/egress/host_name.h"

namespace airlock::gateway::dns {

// Gives names made-up addresses in one /16, in turn. When it is full the oldest name is forgotten,
// but its address is not given again until all the others have been.
class NameTable {
 public:
  // `capacity` is a power of two. With a file, the table is read from it and kept in it.
  NameTable(uint32_t first_address, size_t capacity, Fd file = {});

  Result<egress::IpAddress> address_of(const egress::HostName& name);
  std::optional<egress::HostName> name_at(const egress::IpAddress& address) const;

 private:
  struct Entry {
    uint64_t serial;
    egress::HostName name;
  };

  void load();
  void remember(Entry entry);
  egress::IpAddress address_for(uint64_t serial) const;

  uint32_t first_address_;
  size_t capacity_;
  Fd file_;
  uint64_t next_serial_ = 1;
  std::map<size_t, Entry> slots_;
  std::map<egress::HostName, uint64_t> serials_;
};

}  // namespace airlock::gateway::dns
