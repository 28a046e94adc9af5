#include <filesystem>

#include "base/json.h"
#include "base/units.h"
#include "cli/doctor/production.h"
#include "cli/doctor/readiness.h"
#include "support/testing.h"

namespace airlock::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Readiness good_host() {
  return {.data_directory = "/data",
          .vmm = {ok(), vmm::Firecracker{"/usr/bin", "1.17.0"}},
          .kernel_release = "6.12.9-amd64",
          .cgroup_controllers = {"cpu", "io", "memory", "pids"},
          .has_tun = true,
          .kernel_modules = "kernel/drivers/net/tun.ko\nkernel/net/netfilter/nft_tproxy.ko.xz:\n",
          .pool = {.kernel_has_btrfs = true, .has_loop_devices = true, .free_bytes = 100 * GiB},
          .total_memory = 8 * GiB,
          .available_memory = 6 * GiB};
}

KernelFacts hardened_kernel() {
  return {.release = "6.18.1",
          .reports_ecc = true,
          .vulnerabilities = {{"meltdown", "Not affected"}, {"spectre_v1", "Mitigation: barriers"}},
          .min_timer_period_us = 500};
}

Finding find(const Findings& findings, std::string_view check) {
  const auto found = std::ranges::find(findings, check, &Finding::check);
  if (found == findings.end()) throw std::runtime_error("no such check");
  return *found;
}

// The checks with this verdict. Whatever is amiss must come with a remedy.
std::vector<std::string> with(Verdict verdict, const Findings& findings) {
  std::vector<std::string> checks;
  for (const auto& finding : findings) {
    EXPECT_TRUE(finding.verdict < Verdict::warning || !finding.remedy.empty()) << finding.check;
    if (finding.verdict == verdict) checks.push_back(finding.check);
  }
  return checks;
}

auto failures(const Readiness& facts) { return with(Verdict::failure, judge_readiness(facts)); }
auto warnings(const Readiness& facts) { return with(Verdict::warning, judge_readiness(facts)); }
auto warnings(const KernelFacts& facts) {
  return with(Verdict::warning, judge_for_production(facts));
}

TEST(Doctor, AGoodHostWouldRunFirecracker) {
  EXPECT_THAT(failures(good_host()), IsEmpty());
  EXPECT_THAT(warnings(good_host()), IsEmpty());
  EXPECT_THAT(find(judge_readiness(good_host()), "backend").detail,
              HasSubstr("firecracker would run, with hardware isolation: KVM works"));
}

TEST(Doctor, LackingKvmIsAFailureOnlyIfTheSettingsDemandIt) {
  auto facts = good_host();
  facts.vmm.kvm = fail(Code::unsupported, "there is no /dev/kvm");
  EXPECT_TRUE(sandboxes_can_run(judge_readiness(facts)));
  EXPECT_THAT(warnings(facts), ElementsAre("backend", "kvm"));
  facts.settings->require_kvm = true;
  EXPECT_FALSE(sandboxes_can_run(judge_readiness(facts)));
  EXPECT_THAT(failures(facts), ElementsAre("backend"));
}

TEST(Doctor, AnOldFirecrackerLeavesQemuOnKvm) {
  auto facts = good_host();
  facts.vmm.firecracker = Failure(vmm::parse_firecracker_version("Firecracker v1.16.1\n").error());
  EXPECT_THAT(warnings(facts), ElementsAre("firecracker"));
  EXPECT_THAT(
      find(judge_readiness(facts), "backend").detail,
      testing::AllOf(HasSubstr("qemu-kvm would run"), HasSubstr("1.16.1 is older than 1.17")));
}

TEST(Doctor, BelievesAReadyServerOverItsOwnGuesses) {
  auto facts = good_host();
  facts.settings = fail(Code::invalid_argument, "line 3: unknown key");
  EXPECT_THAT(failures(facts), ElementsAre("settings"));
  facts.server = BackendChoice{Backend::qemu_kvm, "Firecracker did not boot"};
  EXPECT_THAT(failures(facts), IsEmpty());
  EXPECT_THAT(find(judge_readiness(facts), "backend").detail, HasSubstr("qemu-kvm runs"));
}

TEST(Doctor, WhatAUserMayNotReadIsNoFault) {
  auto facts = good_host();
  facts.settings = fail(Code::forbidden, "denied");
  facts.server = fail(Code::forbidden, "denied");
  EXPECT_THAT(with(Verdict::note, judge_readiness(facts)), ElementsAre("server", "settings"));
  EXPECT_THAT(failures(facts), IsEmpty());
}

TEST(Doctor, AsksForTunAndForTproxyWhereTheKernelListsItsModules) {
  auto facts = good_host();
  facts.kernel_modules = "kernel/net/netfilter/nf_tables.ko\n";
  EXPECT_THAT(failures(facts), ElementsAre("network"));
  facts.kernel_modules = "";
  EXPECT_THAT(failures(facts), IsEmpty());
  facts.has_tun = false;
  EXPECT_THAT(failures(facts), ElementsAre("network"));
}

TEST(Doctor, AsksForBtrfsAndLoopDevicesOnlyForAnImage) {
  auto facts = good_host();
  facts.pool.has_loop_devices = false;
  facts.missing_programs = {"mkfs.btrfs"};
  EXPECT_THAT(failures(facts), ElementsAre("pool", "programs"));
  facts.pool.data_directory_reflinks = true;
  EXPECT_THAT(failures(facts), IsEmpty());
  facts.settings->storage_max_size = 10 * GiB;
  EXPECT_THAT(failures(facts), ElementsAre("pool", "programs"));
}

TEST(Doctor, TheRecipesProgramsAreNeededOnlyUntilTheyHaveRun) {
  auto facts = good_host();
  facts.missing_programs = {"depmod", "xz"};
  EXPECT_THAT(failures(facts), ElementsAre("programs"));
  EXPECT_THAT(find(judge_readiness(facts), "programs").remedy, HasSubstr("install xz-utils kmod"));
  facts.is_prepared = true;
  EXPECT_THAT(warnings(facts), ElementsAre("programs"));
}

TEST(Doctor, NamesWhatIsTooSmallOrTooOld) {
  auto facts = good_host();
  facts.cgroup_controllers.erase("memory");
  facts.available_memory = 100 * MiB;
  facts.pool.free_bytes = 4 * GiB;
  EXPECT_THAT(warnings(facts), ElementsAre("cgroups", "memory", "disk"));
  facts.kernel_release = "5.10.0-33-amd64";
  facts.total_memory = 400 * MiB;
  facts.pool.free_bytes = 2 * GiB;
  EXPECT_THAT(failures(facts), ElementsAre("kernel", "memory", "disk"));
}

TEST(Doctor, WarnsOfEachDepartureFromTheProductionGuide) {
  const std::map<std::string, void (*)(KernelFacts&)> departures = {
      {"smt", [](auto& facts) { facts.smt_active = true; }},
      {"ksm", [](auto& facts) { facts.ksm_running = true; }},
      {"swap", [](auto& facts) { facts.swap_devices = {"/swapfile"}; }},
      {"cpu-flaws",
       [](auto& facts) { facts.vulnerabilities["v2"] = "Mitigation: IBRS; BHI: Vulnerable"; }},
      {"microcode",
       [](auto& facts) {
         facts.vulnerabilities["gds"] = "Mitigation: AVX disabled, no microcode";
       }},
      {"kvm-pit", [](auto& facts) { facts.min_timer_period_us = 200; }},
      {"vm-creation", [](auto& facts) { facts.release = "6.1.0-28-amd64"; }},
      {"console",
       [](auto& facts) { facts.has_serial_console = true, facts.console_log_level = 7; }},
  };
  EXPECT_THAT(warnings(hardened_kernel()), IsEmpty());
  for (const auto& [check, depart] : departures) {
    auto facts = hardened_kernel();
    depart(facts);
    EXPECT_THAT(warnings(facts), ElementsAre(check));
  }
}

TEST(Doctor, NeverAdvisesDroppingAMitigationThatTheCpuNeeds) {
  auto facts = hardened_kernel();
  facts.release = "6.1.0";
  const auto remedy = [&] { return find(judge_for_production(facts), "vm-creation").remedy; };
  facts.vulnerabilities["itlb_multihit"] = "KVM: Mitigation: Split huge pages";
  EXPECT_THAT(remedy(), HasSubstr("favordynmods"));
  facts.vulnerabilities["itlb_multihit"] = "Not affected";
  EXPECT_THAT(remedy(), HasSubstr("nx_huge_pages=never"));
  facts.nx_huge_pages = "never";
  EXPECT_THAT(remedy(), IsEmpty());
}

TEST(Doctor, ReadsTheKernelsOwnFormats) {
  const TemporaryFolder root;
  EXPECT_THAT(warnings(read_kernel_facts(root.path())), IsEmpty());
  const std::map<std::string, std::string> files = {
      {"proc/sys/kernel/osrelease", "6.1.0-28-amd64\n"},
      {"proc/sys/kernel/printk", "7\t4\t1\t7\n"},
      {"proc/consoles", "ttyS0                -W- (EC p a)    4:64\n"},
      {"proc/cpuinfo", "processor\t: 0\nmicrocode\t: 0xf4\nflags\t\t: fpu hypervisor\n"},
      {"proc/swaps", "Filename\t\tType\n/dev/zram0   partition\t1\n/dev/sda2   partition\t1\n"},
      {"sys/devices/system/cpu/smt/active", "1\n"},
      {"sys/devices/system/cpu/vulnerabilities/mds", "Vulnerable: attempted, no microcode\n"},
      {"sys/kernel/mm/ksm/run", "1\n"},
      {"sys/module/kvm/parameters/min_timer_period_us", "200\n"},
  };
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories(parent_of(root / path));
    must(replace_file(root / path, text, 0644, Durability::survives_process));
  }
  const auto facts = read_kernel_facts(root.path());
  EXPECT_THAT(warnings(facts), ElementsAre("smt", "ksm", "swap", "cpu-flaws", "microcode",
                                           "console", "kvm-pit", "vm-creation"));
  EXPECT_TRUE(facts.is_virtual);
  EXPECT_EQ(facts.microcode, "0xf4");
  EXPECT_THAT(find(judge_for_production(facts), "swap").detail, testing::EndsWith("on /dev/sda2"));
}

TEST(Doctor, PrintsForeignTextAsText) {
  const Findings findings = {{"settings", Verdict::failure, "bad \x1b[2J \xff key", "Mend it."}};
  EXPECT_EQ(as_text(findings).find('\x1b'), std::string::npos);
  const auto report = must(parse_json_object(as_json(findings)));
  EXPECT_EQ(report.at("sandboxesCanRun"), false);
  EXPECT_EQ(report.at("checks").at(0).at("verdict"), "failure");
  EXPECT_EQ(report.at("checks").at(0).at("remedy"), "Mend it.");
}

}  // namespace
}  // namespace airlock::cli
