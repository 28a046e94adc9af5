#include "gateway/dns/name_table.h"

#include "base/text.h"

namespace airlock::gateway::dns {
namespace {

// Each slot of the file is "SERIAL NAME", padded with spaces to a line of this length.
constexpr size_t slot_bytes = 280;
constexpr uint32_t addresses = 1 << 16;

}  // namespace

NameTable::NameTable(uint32_t first_address, size_t capacity, Fd file)
    : first_address_(first_address), capacity_(capacity), file_(std::move(file)) {
  if (file_) load();
}

void NameTable::load() {
  std::string line(slot_bytes, '\0');
  std::map<uint64_t, egress::HostName> oldest_first;
  for (size_t slot = 0; slot < capacity_; ++slot) {
    const auto offset = static_cast<off_t>(slot * slot_bytes);
    if (pread(file_.get(), line.data(), slot_bytes, offset) != slot_bytes) break;
    const auto words = split(trim(line), ' ');
    const auto serial = parse_integer<uint64_t>(words.front());
    const auto name = egress::HostName::parse(words.back());
    if (serial && name && *serial % capacity_ == slot) oldest_first.emplace(*serial, *name);
  }
  for (const auto& [serial, name] : oldest_first) remember({serial, name});
}

void NameTable::remember(Entry entry) {
  if (const auto old = slots_.extract(entry.serial % capacity_)) serials_.erase(old.mapped().name);
  next_serial_ = entry.serial + 1;
  serials_.insert_or_assign(entry.name, entry.serial);
  const size_t slot = entry.serial % capacity_;
  slots_.emplace(slot, std::move(entry));
}

egress::IpAddress NameTable::address_for(uint64_t serial) const {
  return egress::IpAddress::from_v4(first_address_ + serial % addresses);
}

Result<egress::IpAddress> NameTable::address_of(const egress::HostName& name) {
  if (const auto known = serials_.find(name); known != serials_.end()) {
    return address_for(known->second);
  }
  const uint64_t serial = next_serial_;
  const auto line =
      fmt::format("{:{}}\n", fmt::format("{} {}", serial, name.str()), slot_bytes - 1);
  const auto offset = static_cast<off_t>(serial % capacity_ * slot_bytes);
  if (file_ && pwrite(file_.get(), line.data(), slot_bytes, offset) != slot_bytes) {
    return fail_errno("keep a name");
  }
  remember({serial, name});
  return address_for(serial);
}

std::optional<egress::HostName> NameTable::name_at(const egress::IpAddress& address) const {
  const auto slot = slots_.find(address.v4() % capacity_);
  if (slot == slots_.end() || address_for(slot->second.serial) != address) return std::nullopt;
  return slot->second.name;
}

}  // namespace airlock::gateway::dns
