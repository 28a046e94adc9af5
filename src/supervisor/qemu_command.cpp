#include "supervisor/qemu_command.h"

#include "model/guest_network.h"

namespace airlock::supervisor {

std::vector<std::string> qemu_command(const Machine& machine, DiskRate rate, const JailView& view) {
  std::vector<std::string> command = {view.qemu + "/bin/qemu-system-x86_64", "-nodefaults",
                                      "-no-user-config", "-no-reboot"};
  const auto add = [&](std::string option, std::string value) {
    command.push_back(std::move(option));
    command.push_back(std::move(value));
  };
  add("-L", view.qemu + "/share/qemu");
  add("-display", "none");
  add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");

  // Neither the firmware nor Linux programs a microvm's legacy timer and interrupt controller. A
  // tick that the firmware has not swallowed reaches the kernel as vector 0, a divide error.
  add("-machine", fmt::format("microvm,acpi=on,rtc=on,memory-backend=ram,suppress-vmdesc=on{}",
                              machine.version >= 3 ? ",pit=off,pic=off" : ""));
  add("-smp", std::to_string(machine.shape.vcpus));
  add("-m", std::to_string(machine.shape.memory_mib));
  if (machine.backend == Backend::qemu_kvm) {
    add("-accel", "kvm");
    add("-cpu", "host,vmx=off,svm=off");
  } else {
    // Told that `rep movsb` is fast, the guest would copy byte by byte.
    add("-accel", "tcg,tb-size=128");
    add("-cpu", "max,erms=off,fsrm=off,fsrs=off,fzrm=off,fsrc=off,la57=off,svm=off");
    // The guest's own thread serves a device sooner than another one wakes up to do it.
    add("-global", "virtio-mmio.ioeventfd=off");
  }

  // A checkpoint's state holds the devices alone. Its memory is a file that clones map privately.
  // So is the empty file of a boot: on a full pool, a write to a shared mapping would kill the VMM.
  add("-global", "migration.send-configuration=off");
  add("-object",
      fmt::format("memory-backend-file,id=ram,size={}M,mem-path={}/{},"
                  "share=off,readonly=on,rom=off",
                  machine.shape.memory_mib, machine.origin ? view.origin : view.own, memory_file));
  if (machine.origin) {
    add("-incoming", fmt::format("file:{}/{}", view.origin, state_file));
  } else {
    add("-kernel", view.guest + "/vmlinux");
    add("-initrd", view.guest + "/initramfs");
    add("-append", kernel_arguments(machine.backend));
  }

  // By default a full disk would freeze the VM instead of failing the write.
  add("-global", "virtio-mmio.force-legacy=false");
  add("-drive",
      fmt::format("id=root,file={}/{},if=none,format=raw,file.locking=off,file.drop-cache=off,"
                  "cache=writeback,discard=unmap,werror=report,rerror=report,"
                  "throttling.bps-total={},throttling.iops-total={}",
                  view.own, disk_file, rate.bytes_per_second, rate.operations_per_second));
  add("-device", "virtio-blk-device,drive=root");
  add("-drive",
      fmt::format(
          "id=modules,file={}/modules.img,if=none,format=raw,file.locking=off,file.drop-cache=off,"
          "readonly=on",
          view.guest));
  add("-device", "virtio-blk-device,drive=modules");
  add("-netdev", fmt::format("tap,id=net,fd={}", qemu_tap_fd));
  add("-device", fmt::format("virtio-net-device,netdev=net,mac={}", guest_network::guest_mac));
  add("-device", "virtio-rng-device,max-bytes=65536,period=1000");

  add("-chardev", fmt::format("socket,id=channel,fd={},server=on,wait=off", qemu_channel_fd));
  add("-device", "virtio-serial-device,max_ports=2");
  add("-device", "virtserialport,chardev=channel,name=airlock");
  add("-chardev", fmt::format("socket,id=control,fd={},server=on,wait=off", qemu_control_fd));
  add("-mon", "chardev=control,mode=control");
  add("-chardev", "stdio,id=console,signal=off");
  add("-serial", "chardev:console");
  return command;
}

}  // namespace airlock::supervisor
