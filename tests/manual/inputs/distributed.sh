# shellcheck shell=bash
# MPI is optional, and the page cannot be followed with a sluice that was built without it.
if ! compgen -G "$CMAKE_PREFIX_PATH/lib*/libsluice_mpi.so" >/dev/null; then
  echo "skipped: this sluice has no MPI component"
  exit 77
fi

# Lets a plain mpirun start any number of ranks, as root, on this machine alone.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
# Open MPI 4. Without the timeout, it sleeps for two seconds whenever a rank exits badly.
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_orte_tmpdir_base=$PWD OMPI_MCA_odls_base_sigkill_timeout=0
# Open MPI 5.
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export PRTE_MCA_hwloc_default_binding_policy=none
