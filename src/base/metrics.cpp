#include "base/metrics.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/text.h"

namespace airlock::metrics {
namespace {

constexpr std::array bounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
                               0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 60.0, 300.0};

const WallTime started_at = wall_now();

std::map<std::string_view, const Instrument*>& instruments() {
  static std::map<std::string_view, const Instrument*> all;
  return all;
}

std::string labels_of(const Family& family, const Labels& values) {
  std::string text;
  for (size_t at = 0; at < family.labels.size(); ++at) {
    text += fmt::format("{}{}=\"", at == 0 ? "" : ",", family.labels[at]);
    for (const char each : values.at(at)) {
      if (each == '"' || each == '\\' || each == '\n') text += '\\';
      text += each == '\n' ? 'n' : each;
    }
    text += '"';
  }
  return text;
}

double seconds_of(timeval time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

void add_process(Page& page) {
  page.gauge("process_start_time_seconds", "When the server started, since 1970.",
             static_cast<double>(unix_ms(started_at)) / 1000);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  page.counter("process_cpu_seconds_total", "CPU time of the server, without VMMs and gateways.",
               seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
  const auto sizes = read_file("/proc/self/statm").value_or("");
  if (const auto fields = split(sizes, ' '); fields.size() > 1) {
    page.gauge("process_resident_memory_bytes", "Memory of the server, without VMMs and gateways.",
               static_cast<double>(parse_integer<int64_t>(fields[1]).value_or(0) * getpagesize()));
  }
}

}  // namespace

void Page::begin(const Family& family, std::string_view type) {
  family_ = family;
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family.name, family.help, type);
}

void Page::add(const Labels& values, double value) {
  add_line("", labels_of(family_, values), value);
}

void Page::gauge(std::string_view name, std::string_view help, double value) {
  begin({name, help}, "gauge");
  add({}, value);
}

void Page::counter(std::string_view name, std::string_view help, double value) {
  begin({name, help}, "counter");
  add({}, value);
}

void Page::add_line(std::string_view suffix, std::string_view labels, double value) {
  const auto braced = labels.empty() ? "" : fmt::format("{{{}}}", labels);
  text_ += fmt::format("{}{}{} {}\n", family_.name, suffix, braced, value);
}

Instrument::Instrument(Family family) : family_(std::move(family)) {
  instruments()[family_.name] = this;
}

Instrument::~Instrument() { instruments().erase(family_.name); }

Counter::Counter(Family family, const std::vector<Labels>& expected)
    : Instrument(std::move(family)) {
  for (const Labels& values : expected) add(values, 0);
}

void Counter::add(const Labels& values, uint64_t count) {
  counts_[labels_of(family_, values)] += count;
}

void Counter::add_to(Page& page) const {
  page.begin(family_, "counter");
  for (const auto& [labels, count] : counts_) page.add_line("", labels, static_cast<double>(count));
}

void Histogram::observe(const Labels& values, Duration time) {
  const double seconds = std::chrono::duration<double>(time).count();
  Series& series = series_[labels_of(family_, values)];
  series.buckets.resize(bounds.size() + 1);
  ++series.buckets[std::ranges::lower_bound(bounds, seconds) - bounds.begin()];
  series.seconds += seconds;
}

void Histogram::add_to(Page& page) const {
  page.begin(family_, "histogram");
  for (const auto& [labels, series] : series_) {
    double count = 0;
    for (size_t at = 0; at < series.buckets.size(); ++at) {
      count += static_cast<double>(series.buckets[at]);
      const auto bound = at < bounds.size() ? fmt::format("{}", bounds[at]) : "+Inf";
      page.add_line("_bucket",
                    fmt::format("{}{}le=\"{}\"", labels, labels.empty() ? "" : ",", bound), count);
    }
    page.add_line("_sum", labels, series.seconds);
    page.add_line("_count", labels, count);
  }
}

void add_all(Page& page) {
  for (const auto& [name, instrument] : instruments()) instrument->add_to(page);
  add_process(page);
}

}  // namespace airlock::metrics
