// The library's private copies of the user's communicators: how one is made, and when it is freed.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

namespace pleach::detail {

inline void check_mpi(int code, std::string_view call) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  fail("{} failed: {}", call, std::string_view(text.data(), to_size(length)));
}

/// Whether this process's group comes second in an intercommunicator, as far as it can tell: if it
/// was spawned by the other, or if the other's leader is before it in MPI_COMM_WORLD.
inline bool comes_second(MPI_Comm inter) {
  MPI_Comm parent = MPI_COMM_NULL;
  int likeness = MPI_UNEQUAL;
  check_mpi(MPI_Comm_get_parent(&parent), "MPI_Comm_get_parent");
  if (parent != MPI_COMM_NULL) {
    check_mpi(MPI_Comm_compare(inter, parent, &likeness), "MPI_Comm_compare");
  }
  if (likeness != MPI_UNEQUAL) return true;

  MPI_Group remote = MPI_GROUP_NULL;
  MPI_Group world = MPI_GROUP_NULL;
  check_mpi(MPI_Comm_remote_group(inter, &remote), "MPI_Comm_remote_group");
  check_mpi(MPI_Comm_group(MPI_COMM_WORLD, &world), "MPI_Comm_group");
  const int leader = 0;
  int theirs = MPI_UNDEFINED;
  int mine = 0;
  check_mpi(MPI_Group_translate_ranks(remote, 1, &leader, world, &theirs),
            "MPI_Group_translate_ranks");
  check_mpi(MPI_Group_rank(world, &mine), "MPI_Group_rank");
  MPI_Group_free(&remote);
  MPI_Group_free(&world);
  return theirs != MPI_UNDEFINED && theirs < mine;
}

/// Merges an intercommunicator's groups. MPI orders them as it likes unless all members of a group
/// ask for the same place, so a first merge tells each group what its leader's `comes_second` is.
inline MPI_Comm merged(MPI_Comm inter) {
  MPI_Comm both = MPI_COMM_NULL;
  check_mpi(MPI_Intercomm_merge(inter, 0, &both), "MPI_Intercomm_merge");
  int size = 0;
  int rank = 0;
  int rank_in_group = 0;
  check_mpi(MPI_Comm_size(both, &size), "MPI_Comm_size");
  check_mpi(MPI_Comm_rank(both, &rank), "MPI_Comm_rank");
  check_mpi(MPI_Comm_rank(inter, &rank_in_group), "MPI_Comm_rank");
  const int second = comes_second(inter) ? 1 : 0;
  std::vector<int> answers(to_size(size));
  check_mpi(MPI_Allgather(&second, 1, MPI_INT, answers.data(), 1, MPI_INT, both), "MPI_Allgather");
  check_mpi(MPI_Comm_free(&both), "MPI_Comm_free");
  check_mpi(MPI_Intercomm_merge(inter, answers[to_size(rank - rank_in_group)], &both),
            "MPI_Intercomm_merge");
  return both;
}

/// MPI_Comm_free is collective, and a destructor cannot be: ranks drop their objects in any order
/// and on any thread. So dropping a duplicate only marks it. Making the next one for the same ranks
/// frees those that all have dropped, and MPI_Finalize frees the rest.
class Duplicates {
 public:
  /// Collective.
  static std::shared_ptr<const MPI_Comm> make(MPI_Comm user) {
    int two_groups = 0;
    check_mpi(MPI_Comm_test_inter(user, &two_groups), "MPI_Comm_test_inter");
    MPI_Comm comm = two_groups != 0 ? merged(user) : MPI_COMM_NULL;
    if (two_groups == 0) check_mpi(MPI_Comm_dup(user, &comm), "MPI_Comm_dup");
    check_mpi(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    auto handle = std::make_shared<const MPI_Comm>(comm);
    all().add_and_free_dropped(handle);
    return handle;
  }

  /// How many this process has not freed.
  static Index count() {
    const std::scoped_lock lock(all().mutex_);
    return std::ssize(all().entries_);
  }

 private:
  struct Entry {
    MPI_Comm comm;
    std::uint64_t id;  // From the counter of its rank 0.
    std::weak_ptr<const MPI_Comm> users;
    bool claimed = false;  // Some thread of rank 0 is trying to free it.
  };

  static Duplicates& all() {
    static Duplicates duplicates;
    return duplicates;
  }

  /// Whether an entry has been dropped here, and is for the same ranks as `comm`.
  static bool is_dropped(const Entry& entry, MPI_Comm comm) {
    if (!entry.users.expired()) return false;
    int likeness = MPI_UNEQUAL;
    check_mpi(MPI_Comm_compare(entry.comm, comm, &likeness), "MPI_Comm_compare");
    return likeness == MPI_CONGRUENT;
  }

  /// Records a new duplicate, and frees those of the same ranks that all have dropped.
  /// The lock is never held while waiting for another rank.
  void add_and_free_dropped(const std::shared_ptr<const MPI_Comm>& handle) {
    MPI_Comm comm = *handle;
    int rank = 0;
    check_mpi(MPI_Comm_rank(comm, &rank), "MPI_Comm_rank");
    std::vector<std::uint64_t> ids;  // Those that rank 0 has dropped, and then the new one's.
    std::unique_lock lock(mutex_);
    for (Entry& entry : entries_) {
      if (rank != 0 || entry.claimed || !is_dropped(entry, comm)) continue;
      entry.claimed = true;
      ids.push_back(entry.id);
    }
    ids.push_back(next_id_++);
    lock.unlock();
    int count = static_cast<int>(ids.size());
    check_mpi(MPI_Bcast(&count, 1, MPI_INT, 0, comm), "MPI_Bcast");
    ids.resize(to_size(count));
    check_mpi(MPI_Bcast(ids.data(), count, MPI_UINT64_T, 0, comm), "MPI_Bcast");

    lock.lock();
    entries_.push_back({comm, ids.back(), handle});
    lock.unlock();
    ids.pop_back();
    for (const std::uint64_t id : ids) {
      lock.lock();
      const auto entry = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& other) {
        return other.id == id && is_dropped(other, comm);
      });
      const bool here = entry != entries_.end();
      lock.unlock();
      int everywhere = here ? 1 : 0;
      check_mpi(MPI_Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_MIN, comm),
                "MPI_Allreduce");
      if (!here) continue;
      lock.lock();
      MPI_Comm spent = entry->comm;
      entry->claimed = false;
      if (everywhere != 0) entries_.erase(entry);
      lock.unlock();
      if (everywhere != 0) check_mpi(MPI_Comm_free(&spent), "MPI_Comm_free");
    }
  }

  std::mutex mutex_;
  std::list<Entry> entries_;
  std::uint64_t next_id_ = 0;
};

}  // namespace pleach::detail
