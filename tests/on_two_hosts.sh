#!/bin/bash
# Run test_distributed.py with each rank on a host of its own: two network namespaces, joined by a
# virtual cable and to nothing else. Needs Linux and root. Arguments go to pytest.
#
#   tests/on_two_hosts.sh                                     with the mpiexec on PATH
#   MPI4PY_LIBMPI=/opt/openmpi/lib/libmpi.so.40 PATH=/opt/openmpi/bin:$PATH tests/on_two_hosts.sh
set -euo pipefail
self=$(realpath "$0")

if [[ ${1:-} == host? ]]; then # mpiexec calls this script in place of ssh
    exec ip netns exec "$1" unshare --uts sh -c "hostname $1; ${*:2}"
elif [[ -z ${ISOLATED:-} ]]; then # so that all of what follows vanishes with the script
    ISOLATED=1 exec unshare --net --mount "$self" "$@"
fi

mount -t tmpfs none /run
printf '127.0.0.1 localhost\n10.0.0.1 host1\n10.0.0.2 host2\n' >/run/hosts
mount --bind /run/hosts /etc/hosts
ip link add cable1 type veth peer name cable2
for n in 1 2; do
    ip netns add "host$n"
    ip link set "cable$n" netns "host$n"
    ip -n "host$n" address add "10.0.0.$n/24" dev "cable$n"
    ip -n "host$n" link set "cable$n" up
    ip -n "host$n" link set lo up
done

export UCX_TLS=tcp,self FI_PROVIDER=tcp # or the hosts would find that they share memory
if [[ $(mpiexec --version) == *"Open MPI"* ]]; then
    export MPIEXEC="mpiexec --allow-run-as-root --mca plm_rsh_agent $self --host host1,host2"
else
    export MPIEXEC="mpiexec -launcher rsh -launcher-exec $self -hosts host1,host2"
fi
# Both hosts have all the cores, so there are none to divide.
"$self" host1 "python -m pytest $(dirname "$self")/test_distributed.py -k 'not divide' ${*@Q}"
echo "bytes sent over the cable: $(ip netns exec host2 cat /sys/class/net/cable2/statistics/tx_bytes)"
