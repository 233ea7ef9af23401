#!/bin/sh
# Installs an empty package in place of those that Debian's packages depend on,
# but that only windows, manuals and font editors use.
set -eu

provides=$(printf '%s (= 999:0), ' \
	git-man libjs-jquery libjs-jquery-ui libjs-sphinxdoc libjs-underscore \
	python3-fs python3-lxml python3-lz4 python3-pil.imagetk python3-scipy python3-sympy python3-tk python3-ufolib2 \
	unicode-data)

umask 022
mkdir -p /recipe/stand-in/DEBIAN
cat > /recipe/stand-in/DEBIAN/control <<CONTROL
Package: glovebox-stand-in
Version: 1
Architecture: all
Maintainer: Glovebox
Provides: ${provides%, }
Description: stands in for packages that a sandbox has no use for
CONTROL
dpkg-deb --build /recipe/stand-in /recipe/stand-in.deb
dpkg --install /recipe/stand-in.deb
