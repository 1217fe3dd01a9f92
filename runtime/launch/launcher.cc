#include "runtime/launch/launcher.h"

#include <initializer_list>

#include "runtime/base/messages.h"
#include "runtime/base/numbers.h"

namespace meshc::runtime {
namespace {

class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(environment) {}

  std::string text(const char* name) const {
    const char* value = environment_(name);
    return value == nullptr ? "" : value;
  }
  bool has(const char* name) const { return !text(name).empty(); }

  int number(const char* name, int least, int most) const {
    const std::string value = text(name);
    const std::optional<int> number = parse_number<int>(value);
    if (!number || *number < least || *number > most) {
      fail("the variable {} should be a number from {} to {}, not '{}'; correct it or unset it",
           name, least, most, value);
    }
    return *number;
  }

  /// Reads what all launchers have. Without a `size`, the rank is taken on trust.
  Launcher read(const char* name, const char* rank, const char* size, const char* local_size,
                std::initializer_list<const char*> identity) const {
    constexpr int kMostRanks = 1 << 20;
    Launcher launcher{.name = name, .size = size == nullptr ? 0 : number(size, 1, kMostRanks)};
    launcher.rank = number(rank, 0, (size == nullptr ? kMostRanks : launcher.size) - 1);
    launcher.one_host = text(local_size) == std::to_string(launcher.size);
    for (const char* variable : identity) launcher.job += text(variable) + "\n";
    return launcher;
  }

 private:
  const Environment& environment_;
};

Launcher torchrun(const Variables& variables) {
  // The restart count is left out, because agents may disagree on it.
  Launcher launcher =
      variables.read("torchrun", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE",
                     {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "SLURM_JOB_ID"});
  const std::string master = variables.text("MASTER_ADDR");
  launcher.one_host |= master == "localhost" || master == "::1" || master.starts_with("127.");
  return launcher;
}

Launcher open_mpi(const Variables& variables) {
  Launcher launcher =
      variables.read("mpirun (Open MPI)", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                     "OMPI_COMM_WORLD_LOCAL_SIZE",
                     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "SLURM_JOB_ID"});
  // Variables that were set by hand come with no server for MPI to talk to.
  launcher.starts_open_mpi = variables.has("PMIX_RANK");
  return launcher;
}

Launcher hydra(const Variables& variables) {
  const bool by_port = !variables.has("PMI_RANK");
  Launcher launcher =
      variables.read("mpiexec (PMI)", by_port ? "PMI_ID" : "PMI_RANK",
                     by_port ? nullptr : "PMI_SIZE", "MPI_LOCALNRANKS",
                     {"PMI_JOBID", "PMIX_NAMESPACE", "I_MPI_HYDRA_UUID", "PALS_APID", "FLUX_JOB_ID",
                      "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"});
  launcher.starts_mpich = true;
  return launcher;
}

/// The variable that holds the size of srun's step, or null outside one.
const char* step_size(const Variables& variables) {
  if (!variables.has("SLURM_PROCID")) return nullptr;
  if (variables.has("SLURM_STEP_NUM_TASKS")) return "SLURM_STEP_NUM_TASKS";
  // A batch script or salloc's shell is task 0 and alone. Its step is a word, or a number near
  // 2^32.
  const std::string step = variables.text("SLURM_STEP_ID");
  const bool is_ordinary = !step.empty() && step.size() < 10 && step[0] >= '0' && step[0] <= '9';
  const bool is_first = variables.text("SLURM_PROCID") == "0";
  return !is_first || (is_ordinary && variables.has("SLURM_NTASKS")) ? "SLURM_NTASKS" : nullptr;
}

Launcher srun(const Variables& variables, const char* size) {
  if (!variables.has(size)) {
    fail(
        "SLURM_PROCID is set, but not the number of ranks; set SLURM_NTASKS, or unset "
        "SLURM_PROCID");
  }
  Launcher launcher = variables.read("srun", "SLURM_PROCID", size, "SLURM_STEP_TASKS_PER_NODE",
                                     {"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID"});
  launcher.one_host |=
      variables.text("SLURM_STEP_NUM_NODES") == "1" || variables.text("SLURM_NNODES") == "1";
  launcher.starts_open_mpi = variables.has("PMIX_RANK");
  launcher.starts_mpich = variables.has("PMI_RANK");
  return launcher;
}

std::optional<Launcher> mpirun_or_srun(const Variables& variables) {
  if (variables.has("OMPI_COMM_WORLD_RANK")) return open_mpi(variables);
  const char* tasks = step_size(variables);
  const bool has_pmi =
      variables.has("PMI_RANK") || (variables.has("PMI_ID") && variables.has("PMI_PORT"));
  // srun may speak PMI itself, and Hydra may start its proxies with srun.
  const bool srun_speaks_pmi = tasks != nullptr && !variables.has("MPI_LOCALRANKID") &&
                               variables.has(tasks) &&
                               variables.text("PMI_SIZE") == variables.text(tasks);
  if (has_pmi && !srun_speaks_pmi) return hydra(variables);
  if (tasks != nullptr) return srun(variables, tasks);
  return std::nullopt;
}

}  // namespace

std::optional<Launcher> find_launcher(const Environment& environment) {
  const Variables variables(environment);
  if (!variables.has("RANK") || !variables.has("WORLD_SIZE")) return mpirun_or_srun(variables);
  // Containers and notebooks set a world of one, which another launcher's ranks then inherit.
  if (variables.text("WORLD_SIZE") == "1" && !variables.has("TORCHELASTIC_RUN_ID")) {
    if (std::optional<Launcher> other = mpirun_or_srun(variables)) return other;
  }
  return torchrun(variables);
}

}  // namespace meshc::runtime
