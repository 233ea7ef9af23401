#!/bin/sh
# Fits the installed packages to a sandbox, where only /workspace and /tmp are writable.
set -eu
umask 022

# pip then finds the system's packages read-only, and installs in ~/.local by
# itself. Telling it to would break it in a virtual environment.
rm -f /usr/lib/python3*/EXTERNALLY-MANAGED

for original in /etc/python3.*/sitecustomize.py; do
	cat /recipe/sitecustomize.py > "$original"
	# mmdebstrap backdates newer files, which would make the compiled one stale.
	touch -d @1 "$original"
done
python3 -m py_compile /usr/lib/python3.*/sitecustomize.py
if [ -f /etc/matplotlibrc ]; then
	sed -i 's/^backend *:.*/backend: Agg/' /etc/matplotlibrc
fi
MPLCONFIGDIR=/usr/local/share/matplotlib python3 -c 'import matplotlib.font_manager'
chmod -R a+rX /usr/local/share/matplotlib

# A login shell resets the PATH, to one that has /usr/local/bin.
ln -s /opt/node/bin/node /opt/node/bin/npm /opt/node/bin/npx /usr/local/bin
# That shell runs the workspace's own .profile anyway, so this gives a sandbox nothing new.
cat > /etc/profile.d/local-programs.sh <<'PROFILE'
PATH=$PATH:$HOME/.local/bin
PROFILE
cat > /opt/node/lib/node_modules/npm/npmrc <<'NPMRC'
cache=/tmp/.cache/npm
prefix=${HOME}/.local
update-notifier=false
NPMRC
strip --strip-unneeded /opt/node/lib/libstdc++.so.6.*
chown -R 0:0 /opt/node
chmod -R a+rX,go-w /opt/node

rm -rf /var/tmp
ln -s ../tmp /var/tmp
# Glovebox adds this to every image, but can't in a pod without CAP_SYS_ADMIN.
ln -s /workspace /home/user

# What no job reads: test suites, manuals, static copies of shared libraries, and
# Perl's full library, which git depends on for a few rare commands.
find /usr/lib/python3/dist-packages -type d -name tests -prune -exec rm -rf {} +
rm -rf /opt/node/conda-meta /opt/node/include /opt/node/share /opt/node/lib/*.a \
	/opt/node/lib/node_modules/npm/docs /opt/node/lib/node_modules/npm/man \
	/usr/lib/python3.*/config-*/libpython*.a /usr/lib/*/libpython*.a \
	/usr/lib/*/libperl.so* /usr/lib/*/perl /usr/share/perl \
	/usr/bin/*lto-dump* /usr/bin/*gprofng /usr/lib/*/gprofng /usr/lib/*/libgprofng.*
