# A tag such as v0.2.0 builds and checks the packages, and drafts a GitHub release with them.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo install --git` can't fetch from a shallow clone.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2

      - name: Install Rust
        run: rustup toolchain install stable --profile minimal --no-self-update

      - name: Match the tag with Cargo.toml and the changelog
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -xF "version = \"$version\"" Cargo.toml
          awk -v heading="## $version" '/^## / { inside = $0 == heading; next } inside' CHANGELOG.md >"$RUNNER_TEMP/notes.md"
          test -s "$RUNNER_TEMP/notes.md"

      # Both scripts install Debian packages, and the lab makes network namespaces.
      - name: Build and check
        run: |
          as_root() { sudo --preserve-env env "PATH=$PATH" "$@"; }
          as_root scripts/release
          as_root scripts/check-release

      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
      - uses: actions/upload-artifact@v4
        with:
          name: notes
          path: ${{ runner.temp }}/notes.md

  # A job of its own, so that no build script sees a token that can write.
  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file notes/notes.md dist/*
