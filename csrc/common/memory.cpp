#include "common/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iomanip>

#include "common/call.h"

namespace torchff {

static constexpr double kNoLimit = std::numeric_limits<double>::infinity();

static double limit_in(const std::string& path) {
  double bytes;
  return std::ifstream(path) >> bytes ? bytes : kNoLimit;  // it may be missing, or say "max"
}

// That of a container or a batch job. Any group above the process's own may set it.
static double control_group_limit() {
  double least = kNoLimit;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.rfind("0::", 0) == 0;
    if (!unified && line.find(":memory:") == line.npos) continue;
    for (size_t start = line.find('/'); start < line.size(); line.erase(line.rfind('/'))) {
      for (const std::string& group : {line.substr(start), std::string()}) {
        least = std::min(
            least, limit_in(unified ? "/sys/fs/cgroup" + group + "/memory.max"
                                    : "/sys/fs/cgroup/memory" + group + "/memory.limit_in_bytes"));
      }
    }
  }
  return least;
}

double memory_left() {
  const double page = double(sysconf(_SC_PAGESIZE)), pages = double(sysconf(_SC_PHYS_PAGES));
  static const double group_limit = control_group_limit();
  double mapped = 0, resident = 0, of_files = 0;  // they stay zero without /proc
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
  double left =
      std::min(pages > 0 ? pages * page : kNoLimit, group_limit) - (resident - of_files) * page;
  if (rlimit space; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
    left = std::min(left, double(space.rlim_cur) - mapped * page);
  return std::max(left, 0.0);
}

void refuse_memory(std::string_view what, double bytes, double left, std::string_view advice) {
  refuse(std::setprecision(3), what, " must fit in memory, got about ", bytes / 1e9, " GB with ",
         left / 1e9, " GB left", advice.empty() ? "" : ": ", advice);
}

}  // namespace torchff
