<?xml version="1.0" encoding="UTF-8"?>
  <testsuites tests="4" disabled="0" errors="0" failures="1" time="0.003669879">
      <testsuite name="e2e" package="/tmp/e2e" tests="4" disabled="0" skipped="0" errors="0" failures="1" time="0.003669879" timestamp="2026-12-31T05:49:09">
          <properties>
              <property name="SuiteSucceeded" value="false"></property>
              <property name="SuiteHasProgrammaticFocus" value="false"></property>
              <property name="SpecialSuiteFailureReason" value=""></property>
              <property name="SuiteLabels" value="[]"></property>
              <property name="RandomSeed" value="1"></property>
              <property name="RandomizeAllSpecs" value="false"></property>
              <property name="LabelFilter" value=""></property>
              <property name="FocusStrings" value=""></property>
              <property name="SkipStrings" value=""></property>
              <property name="FocusFiles" value=""></property>
              <property name="SkipFiles" value=""></property>
              <property name="FailOnPending" value="false"></property>
              <property name="FailOnEmpty" value="false"></property>
              <property name="FailFast" value="false"></property>
              <property name="FlakeAttempts" value="0"></property>
              <property name="DryRun" value="false"></property>
              <property name="ParallelTotal" value="1"></property>
              <property name="OutputInterceptorMode" value=""></property>
          </properties>
          <testcase name="[BeforeSuite]" classname="e2e" status="passed" time="0.000157354">
              <system-err>&gt; Enter [BeforeSuite] TOP-LEVEL - /tmp/e2e/e2e_test.go:12 @ 12/31/26 05:49:09.32&#xA;&lt; Exit [BeforeSuite] TOP-LEVEL - /tmp/e2e/e2e_test.go:12 @ 12/31/26 05:49:09.32 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] the cluster serves core" classname="e2e" status="passed" time="9.404e-05">
              <system-err>&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.321&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.321 (0s)&#xA;&gt; Enter [It] serves core - /tmp/e2e/e2e_test.go:21 @ 12/31/26 05:49:09.321&#xA;�[32mgreen�[0m&#xA;&lt; Exit [It] serves core - /tmp/e2e/e2e_test.go:21 @ 12/31/26 05:49:09.321 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] the cluster serves apps [slow]" classname="e2e" status="passed" time="2.6669e-05">
              <system-err>&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.321&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.321 (0s)&#xA;&gt; Enter [It] serves apps - /tmp/e2e/e2e_test.go:22 @ 12/31/26 05:49:09.321&#xA;&lt; Exit [It] serves apps - /tmp/e2e/e2e_test.go:22 @ 12/31/26 05:49:09.321 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] the cluster serves ingress" classname="e2e" status="failed" time="0.002987154">
              <failure message="no v1 Ingress" type="failed">[FAILED] no v1 Ingress&#xA;In [It] at: /tmp/e2e/e2e_test.go:25 @ 12/31/26 05:49:09.321&#xA;</failure>
              <system-err>&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.321&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.321 (0s)&#xA;&gt; Enter [It] serves ingress - /tmp/e2e/e2e_test.go:23 @ 12/31/26 05:49:09.321&#xA;[FAILED] no v1 Ingress&#xA;In [It] at: /tmp/e2e/e2e_test.go:25 @ 12/31/26 05:49:09.321&#xA;&lt; Exit [It] serves ingress - /tmp/e2e/e2e_test.go:23 @ 12/31/26 05:49:09.324 (3ms)&#xA;</system-err>
          </testcase>
      </testsuite>
  </testsuites>