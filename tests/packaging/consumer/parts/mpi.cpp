#include <pleach/mpi.hpp>

int main() {
  int started = 1;
  MPI_Initialized(&started);
  return started;
}
